#include "isa/symbolic_state.h"

#include <gtest/gtest.h>

#include "isa/aarch64/decoder.h"
#include "isa/x86_64/decoder.h"

namespace rootward {
namespace {

SymbolicState after_x86_64(const std::vector<u8>& bytes) {
  SymbolicState state(~u32{0});
  for (Bytes code = bytes; !code.empty(); code = code.subspan(x86_64::decode(code).length))
    state.execute(x86_64::decode(code), 0);
  return state;
}

SymbolicState after_aarch64(std::initializer_list<u32> words, u32 lost_in_call = 0) {
  SymbolicState state(~u32{0});
  for (const u32 word : words) state.execute(aarch64::decode_word(word), lost_in_call);
  return state;
}

TEST(SymbolicState, LeaveUndoesAPrologueThatRealignsTheStack) {
  const SymbolicState state = after_x86_64({
      0x55,                    // push %rbp
      0x48, 0x89, 0xe5,        // mov %rsp, %rbp
      0x48, 0x83, 0xe4, 0xe0,  // and $-32, %rsp
      0xc9,                    // leave
  });
  EXPECT_EQ(state[x86_64::rsp], SymbolicValue::of(x86_64::rsp));
  EXPECT_EQ(state[x86_64::rbp], SymbolicValue::of(x86_64::rbp));
}

TEST(SymbolicState, TracesAWordThatIsCopiedOnTheStack) {
  const SymbolicState state =
      after_x86_64({0x50 /* push %rax */, 0xff, 0x74, 0x24, 0x18 /* push 24(%rsp) */, 0x59 /* pop %rcx */});
  EXPECT_EQ(state[x86_64::rcx], (SymbolicValue{x86_64::rsp, true, 16}));
}

TEST(SymbolicState, LosesWhatIsOverwrittenInPart) {
  EXPECT_EQ(after_x86_64({0x55, 0x89, 0x44, 0x24, 0x04 /* mov %eax, 4(%rsp) */, 0x5d})[x86_64::rbp],
            SymbolicValue{});
  EXPECT_EQ(after_x86_64({0x66, 0xbd, 1, 0 /* mov $1, %bp */})[x86_64::rbp], SymbolicValue{});
}

TEST(SymbolicState, KeepsSavedRegistersAcrossACall) {
  const SymbolicState state =
      after_aarch64({0xa9be7bfd /* stp x29, x30, [sp, -32]! */, 0xd63f0020 /* blr x1 */,
                     0xa8c27bfd /* ldp x29, x30, [sp], 32 */},
                    1);
  for (const unsigned number : {aarch64::fp, aarch64::lr, aarch64::sp})
    EXPECT_EQ(state[number], SymbolicValue::of(number));
  EXPECT_EQ(state[0], SymbolicValue{});
}

TEST(SymbolicState, MovesTheStackPointerByConstantsAndVectorLists) {
  EXPECT_EQ(after_aarch64({0xb27c23e9 /* mov x9, 0x1ff0 */, 0xcb2963ff /* sub sp, sp, x9 */})[aarch64::sp],
            SymbolicValue::of(aarch64::sp, -0x1ff0));
  EXPECT_EQ(after_aarch64({0x4cdf2fe0 /* ld1 {v0.2d-v3.2d}, [sp], 64 */})[aarch64::sp],
            SymbolicValue::of(aarch64::sp, 64));
}

}  // namespace
}  // namespace rootward
