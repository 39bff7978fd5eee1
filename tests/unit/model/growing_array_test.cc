#include "base/growing_array.h"

#include <gtest/gtest.h>

#include <vector>

namespace rootward {
namespace {

TEST(GrowingArray, KeepsItsValuesAsItGrowsAndIsCopied) {
  GrowingArray<int> array(1);
  std::vector<int> expected(1);
  for (int round = 0; round < 100'000; ++round) {
    // Its own element, which growing moves.
    array.push_back(array.back());
    array.back() += round % 7;
    expected.push_back(expected.back() + round % 7);
  }
  array.resize(10);
  array.resize(500'000, 3);
  expected.resize(10);
  expected.resize(500'000, 3);
  const GrowingArray<int> copy = array;
  array[0] = 1;
  EXPECT_EQ(std::vector(copy.begin(), copy.end()), expected);
}

}  // namespace
}  // namespace rootward
