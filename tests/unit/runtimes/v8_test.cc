#include <gtest/gtest.h>

#include <random>

#include "model/capture.h"
#include "runtimes/v8/frame_state.h"

namespace rootward::v8 {
namespace {

constexpr u64 kStart = 0x10000;

// Where the return address is at each instruction: "framed", "x30" or "sp+8".
std::vector<std::string> aarch64_states(const std::vector<u32>& words, CodeKind kind) {
  const Bytes code(reinterpret_cast<const u8*>(words.data()), 4 * words.size());
  const auto read = [&](u64 address) {
    return address - kStart < code.size() ? code.subspan(address - kStart) : Bytes{};
  };
  std::vector<std::string> states;
  for (u64 at = 0; at < code.size(); at += 4) {
    const FrameState state = aarch64_frame_state(read, kStart + at, kind);
    const std::string where = std::to_string(state.where);
    states.push_back(state.kind == FrameState::framed     ? "framed"
                     : state.kind == FrameState::on_stack ? "sp+" + where
                                                          : "x" + where);
  }
  return states;
}

using States = std::vector<std::string>;

TEST(V8OnAarch64, AFunctionHasAFrameBetweenItsPrologueAndItsEpilogue) {
  const std::vector<u32> code = {
      0xd503237f,  // pacibsp
      0xa9bf7bfd,  // stp x29, x30, [sp, #-16]!
      0x910003fd,  // mov x29, sp
      0xd63f0040,  // blr x2
      0x910003bf,  // mov sp, x29
      0xa8c17bfd,  // ldp x29, x30, [sp], #16
      0x8b236fff,  // add sp, sp, x3, lsl #3
      0xd65f03c0,  // ret
  };
  for (const CodeKind kind : {CodeKind::builtin, CodeKind::compiled})
    EXPECT_EQ(aarch64_states(code, kind),
              (States{"x30", "x30", "sp+8", "framed", "framed", "framed", "x30", "x30"}));
}

TEST(V8OnAarch64, ASwitchIsNoTailCall) {
  const std::vector<u32> code = {
      0x54000082,  // b.hs the epilogue
      0x10000070,  // adr x16, the table
      0x8b204a10,  // add x16, x16, w0, uxtw #2
      0xd61f0200,  // br x16
      0xa8c17bfd,  // ldp x29, x30, [sp], #16
      0xd61f0220,  // br x17
  };
  EXPECT_EQ(aarch64_states(code, CodeKind::builtin),
            (States{"framed", "framed", "framed", "framed", "framed", "x30"}));
}

TEST(V8OnAarch64, BaselineCodeKeepsItsFrameAsItJumpsToReturn) {
  EXPECT_EQ(
      aarch64_states({0xf9400b51 /* ldr x17, [x26, #16] */, 0xd61f0220 /* br x17 */}, CodeKind::compiled),
      (States{"framed", "framed"}));
}

TEST(V8Code, ThatIsRandomIsFollowedOnlySoFar) {
  // Among the noise: large frames, pushes and branches, which multiply the paths and their state.
  const std::string_view x86_64_pieces[] = {
      {"\x48\x81\xec\x00\x10\x00\x00", 7}, "\x50", "\x74\x02", "\x75\xf0", "\x58"};
  const std::string_view aarch64_pieces[] = {"\xe8\x33\xbf\xa9",
                                             {"\x41\x00\x00\x54", 4},
                                             "\xe8\x33\xc1\xa8",
                                             "\x01\xff\xff\x54",
                                             "\xe8\x03\x1e\xaa"};
  std::mt19937 random(7);
  for (int round = 0; round < 400; ++round) {
    const bool is_aarch64 = round % 2 == 0;
    const u32 noise = 2 + random() % 500;
    std::string code;
    while (code.size() < 8192) {
      if (random() % noise == 0) append_raw(code, static_cast<u32>(random()));
      code += (is_aarch64 ? aarch64_pieces : x86_64_pieces)[random() % 5];
    }
    int reads = 0;
    const auto read = [&](u64 address) {
      ++reads;
      return address - kStart < code.size() ? as_bytes(code).subspan(address - kStart) : Bytes{};
    };
    const CodeKind kind = round % 4 < 2 ? CodeKind::builtin : CodeKind::compiled;
    const FrameState state =
        (is_aarch64 ? aarch64_frame_state : x86_64_frame_state)(read, kStart + random() % 64 * 4, kind);
    EXPECT_LE(reads, 10 * instruction_budget(kind));
    EXPECT_TRUE(state.kind != FrameState::in_register || state.where < Registers::kCount);
  }
}

}  // namespace
}  // namespace rootward::v8
