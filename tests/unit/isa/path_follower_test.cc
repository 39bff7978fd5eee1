#include "isa/path_follower.h"

#include <gtest/gtest.h>

#include "isa/aarch64/decoder.h"
#include "isa/x86_64/decoder.h"

namespace rootward {
namespace {

using Addresses = std::vector<u64>;

Instruction x86_64_at(const std::vector<u8>& code, u64 address) {
  return x86_64::decode(address < code.size() ? Bytes(code).subspan(address) : Bytes{});
}

Addresses visits(const std::vector<u8>& code, PathOrder order = PathOrder::depth_first, u32 budget = 100) {
  Addresses visited;
  PathFollower<int> paths;
  for (paths.start(0, 0, budget, order); paths.next();) {
    visited.push_back(paths.address());
    paths.advance(x86_64_at(code, paths.address()));
  }
  return visited;
}

const std::vector<u8> kTwoBranches = {
    0x74, 0x04,  // 0: je 6
    0x74, 0x01,  // 2: je 5
    0xc3,        // 4: ret
    0xc3,        // 5: ret
    0xc3,        // 6: ret
};

TEST(PathFollower, TakesBothWaysInEitherOrder) {
  EXPECT_EQ(visits(kTwoBranches, PathOrder::depth_first), (Addresses{0, 2, 4, 5, 6}));
  EXPECT_EQ(visits(kTwoBranches, PathOrder::nearest_first), (Addresses{0, 2, 6, 4, 5}));
}

TEST(PathFollower, SharesItsBudgetAmongThePaths) {
  EXPECT_EQ(visits(kTwoBranches, PathOrder::depth_first, 4), (Addresses{0, 2, 4, 5}));
  EXPECT_EQ(visits(kTwoBranches, PathOrder::depth_first, 0), Addresses{});
}

TEST(PathFollower, StepsOverCallsAndStopsWhereNothingFollows) {
  EXPECT_EQ(visits({0xe8, 0x40, 0, 0, 0 /* call */, 0x0f, 0x0b /* ud2 */, 0x90}), (Addresses{0, 5}));
  EXPECT_EQ(visits({0xff, 0xe0 /* jmp *%rax */, 0x90}), Addresses{0});
  EXPECT_EQ(visits({0x90, 0x06 /* no instruction */, 0x90}), (Addresses{0, 1}));
}

TEST(PathFollower, GoesRoundALoopOnce) {
  std::vector<u8> code(200, 0xcc);
  code[0] = 0xeb, code[1] = 0x3e;      // jmp 64
  code[64] = 0xeb, code[65] = 0x3e;    // jmp 128
  code[128] = 0xeb, code[129] = 0xbe;  // jmp 64
  EXPECT_EQ(visits(code), (Addresses{0, 64, 128}));
}

TEST(PathFollower, OffersAnAddressToEachPathUntilOneAdvancesOverIt) {
  const std::vector<u8> code = {0x74, 0x01 /* je 3 */, 0x50 /* push %rax */, 0xc3};
  std::vector<int> depths_at_return;
  for (PathFollower paths(0, 0, 100); paths.next();) {
    const Instruction instruction = x86_64_at(code, paths.address());
    paths.state() += instruction.writeback;
    if (instruction.flow == Flow::ret)
      depths_at_return.push_back(paths.state());
    else
      paths.advance(instruction);
  }
  EXPECT_EQ(depths_at_return, (std::vector{-8, 0}));
}

TEST(PathFollower, ForgetsAnUnfinishedSearchWhenItStartsAgain) {
  PathFollower paths(0, 0, 100);
  ASSERT_TRUE(paths.next());
  paths.advance(x86_64_at(kTwoBranches, 0));
  Addresses visited;
  for (paths.start(0, 0, 100); paths.next(); paths.advance(x86_64_at({0xc3}, paths.address())))
    visited.push_back(paths.address());
  EXPECT_EQ(visited, Addresses{0});
}

TEST(PathFollower, LetsAPathGiveUpItsTurn) {
  const u32 code[] = {0xb4000060 /* cbz x0, 12 */, 0xd63f0020 /* blr x1 */, 0xd65f03c0, 0xd65f03c0};
  Addresses visited;
  PathFollower<int> paths;
  for (paths.start(0, 0, 100, PathOrder::nearest_first); paths.next();) {
    visited.push_back(paths.address());
    const Instruction instruction = aarch64::decode_word(code[paths.address() / 4]);
    paths.advance(instruction);
    if (instruction.is_call()) paths.end_turn();
  }
  EXPECT_EQ(visited, (Addresses{0, 4, 12, 8}));
}

}  // namespace
}  // namespace rootward
