#include "model/stack_table.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <map>
#include <random>

namespace rootward {
namespace {

TEST(StackTable, EqualStacksAndOnlyThoseShareAnId) {
  std::mt19937 random(1);
  StackTable table;
  StackInterner interner;
  std::map<std::vector<FrameId>, StackId> seen;
  std::vector<FrameId> read_back;
  for (int round = 0; round < 5000; ++round) {
    std::vector<FrameId> leaf_first(random() % 7);
    for (FrameId& frame : leaf_first) frame = random() % 3;
    const StackId stack = interner.intern(table, leaf_first);
    ASSERT_EQ(seen.emplace(leaf_first, stack).first->second, stack);
    table.frames(stack, read_back);
    std::reverse(read_back.begin(), read_back.end());
    ASSERT_EQ(read_back, leaf_first);
  }
}

TEST(StackTable, HasNoDepthLimit) {
  StackTable table;
  EXPECT_EQ(table.depth(StackInterner().intern(table, std::vector<FrameId>(300000, 7))), 300000U);
}

}  // namespace
}  // namespace rootward
