#include <gtest/gtest.h>

#include "runtimes/v8/frame_state.h"

namespace rootward::v8 {
namespace {

// The offset from the stack pointer of the return address at the builtin's first instruction, or -1.
i64 return_slot_in(const std::vector<u8>& code) {
  const auto read = [&](u64 address) {
    return address < code.size() ? Bytes(code).subspan(address) : Bytes{};
  };
  const FrameState state = x86_64_frame_state(read, 0, CodeKind::builtin);
  return state.kind == FrameState::on_stack ? i64{state.where} : -1;
}

TEST(V8OnX86_64, AReturnAddressThatIsAboutToBeMovedIsStillInItsOldSlot) {
  EXPECT_EQ(return_slot_in({
                0x4c, 0x8b, 0x14, 0x24,        // mov (%rsp), %r10
                0x4c, 0x89, 0x54, 0x24, 0x08,  // mov %r10, 8(%rsp)
                0x48, 0x83, 0xc4, 0x08,        // add $8, %rsp
                0xff, 0xe1,                    // jmp *%rcx
            }),
            0);
}

TEST(V8OnX86_64, AReturnAddressIsTracedPastDroppedArguments) {
  EXPECT_EQ(return_slot_in({
                0x5b,                    // pop %rbx
                0x59,                    // pop %rcx
                0x48, 0x8d, 0x24, 0xc4,  // lea (%rsp, %rax, 8), %rsp
                0x51,                    // push %rcx
                0xc3,                    // ret
            }),
            8);
}

TEST(V8OnX86_64, APathThatLosesTheReturnAddressLeavesItToAnother) {
  EXPECT_EQ(return_slot_in({
                0x7e, 0x04,        // jle overflow
                0x4c, 0x29, 0xd4,  // sub %r10, %rsp
                0xc3,              // ret
                0x55,              // overflow: push %rbp
                0x48, 0x89, 0xe5,  // mov %rsp, %rbp
            }),
            0);
}

TEST(V8OnX86_64, OnStackReplacementHasItsCallerUntilItJumps) {
  EXPECT_EQ(return_slot_in(
                {0x48, 0x01, 0xd8 /* add %rbx, %rax */, 0x48, 0x89, 0x04, 0x24 /* mov %rax, (%rsp) */, 0xc3}),
            0);
}

}  // namespace
}  // namespace rootward::v8
