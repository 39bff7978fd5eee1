// Stacks of real binaries are unwound in tests/e2e/test_install.py.
#include <gmock/gmock.h>
#include <rootward/unwind.h>

namespace {

using rootward::Arch;

std::vector<std::uint64_t> addresses_of(const rootward::Stack& stack) {
  std::vector<std::uint64_t> addresses;
  for (const rootward::Frame& frame : stack.frames()) addresses.push_back(frame.address());
  return addresses;
}

TEST(PublicUnwind, FollowsFramePointersThroughAnonymousCodeUntilTheCopyEnds) {
  for (const auto& [arch, frame_pointer] : {std::pair(Arch::x86_64, 6), std::pair(Arch::aarch64, 29)}) {
    rootward::Process process;
    process.map(0x1000, 0x1000, 0, "");
    rootward::StackCopy copy(arch, 0x1010, 0x8000);
    copy.set_register(frame_pointer, 0x8000);
    const std::uint64_t words[] = {0x8010, 0x1120, 0x8020, 0x1230};
    // A word may lie across two pieces.
    copy.add_memory(0x8000, words, 12);
    copy.add_memory(0x800c, reinterpret_cast<const char*>(words) + 12, 20);
    const rootward::Stack stack = process.unwind(copy);
    EXPECT_THAT(addresses_of(stack), testing::ElementsAre(0x1010, 0x1120, 0x1230));
    EXPECT_EQ(stack.ending(), "unreadable");
  }
}

TEST(PublicUnwind, AMissingBinaryEndsTheStackAndIsNamed) {
  rootward::Process process;
  process.map(0x1000, 0x1000, 0, "/no/such/program", "ABCDEF12");
  const rootward::Stack stack = process.unwind({Arch::x86_64, 0x1010, 0x8000});
  EXPECT_EQ(stack.ending(), "no-binary");
  EXPECT_EQ(stack.frames().at(0).module(), "/no/such/program");
  EXPECT_EQ(stack.frames().at(0).build_id(), "abcdef12");
  EXPECT_THAT(process.notes(), testing::Contains(testing::HasSubstr("/no/such/program")));
}

TEST(PublicUnwind, RefusesWhatCannotBeMeant) {
  rootward::Process process;
  rootward::StackCopy copy(Arch::x86_64, 0x1010, 0x8000);
  EXPECT_THROW(copy.set_register(16, 0), rootward::Error);
  EXPECT_THROW(copy.add_memory(UINT64_MAX, "ab", 2), rootward::Error);
  EXPECT_THROW(process.map(0x1000, UINT64_MAX, 0, "/bin/sh"), rootward::Error);
  EXPECT_THROW(process.map(0x1000, 0x1000, 0, "/bin/sh", "../.."), rootward::Error);
  process.map(0x1000, 0x1000, 0, "/bin/sh");
#if defined(__x86_64__)
  EXPECT_THROW(process.unwind({Arch::aarch64, 0x1010, 0x8000}), rootward::Error);
#else
  EXPECT_THROW(process.unwind(copy), rootward::Error);
#endif
}

}  // namespace
