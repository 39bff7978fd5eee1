#include <gtest/gtest.h>

#include <map>
#include <random>

#include "isa/aarch64/decoder.h"
#include "unwind/aarch64_inference.h"
#include "unwind/walker.h"

namespace rootward::aarch64 {
namespace {

constexpr u32 kPushRecord = 0xa9be7bfd;  // stp x29, x30, [sp, -32]!
constexpr u32 kSetFp = 0x910003fd;       // mov x29, sp
constexpr u32 kCall = 0xd63f0000;        // blr x0
constexpr u32 kPopRecord = 0xa8c27bfd;   // ldp x29, x30, [sp], 32
constexpr u32 kReturn = 0xd65f03c0;
constexpr u32 kJumpThroughX1 = 0xd61f0020;
constexpr u32 kLoop = 0x14000000;  // b .

class Words final : public CodeView {
 public:
  explicit Words(std::vector<u32> words) : words_(std::move(words)) {}

  Bytes bytes_at(u64 address) override {
    const Bytes all(reinterpret_cast<const u8*>(words_.data()), words_.size() * kInstructionSize);
    return address < all.size() ? all.subspan(address) : Bytes{};
  }
  std::optional<Rule> table_rule(u64 address) override {
    const auto row = rows.upper_bound(address);
    return row == rows.begin() ? std::nullopt : std::optional(std::prev(row)->second);
  }

  Rule mended(u64 address) { return mend_table_rule(*this, 0, address, *table_rule(address)); }

  std::map<u64, Rule> rows;  // By their first address.

 private:
  std::vector<u32> words_;
};

// Whether the CFA counts from the frame pointer, its offset, and those of the return address and frame
// pointer.
std::vector<int> frame_of(const std::optional<Rule>& rule) {
  if (!rule || rule->kind > Rule::from_fp) return {};
  return {rule->kind == Rule::from_fp, rule->cfa_offset, rule->return_offset, rule->fp_offset};
}

const std::vector<int> kFrameless{0, 0, 0, 0};
const std::vector<int> kPushed{0, 32, -24, -32};

TEST(Aarch64Instruction, TellsWhichRegistersChange) {
  const std::pair<u32, u32> cases[] = {
      {kPushRecord, 1U << sp}, {kPopRecord, 7U << fp},
      {kCall, 1U << lr},       {0xf10004ff, 0},  // cmp x7, 1: register 31 is zero here.
      {0x927cec3f, 1U << sp},                    // and sp, x1, -16
      {0x9e66001d, 1U << fp},                    // fmov x29, d0
      {0x9e67001d, 0},                           // fmov d29, x0
      {0x043f57ff, 1U << sp},                    // addvl sp, sp, -1
      {0xc802fc1e, 1U << 2},                     // stlxr w2, x30, [x0]
      {0xf980001d, 0},                           // prfm
      {0xad417bfd, 0},                           // ldp q29, q30, [sp, 32]
  };
  for (const auto& [word, written] : cases) EXPECT_EQ(decode_word(word).written, written) << std::hex << word;
}

TEST(Aarch64Inference, FollowsAFunctionToItsReturn) {
  Words code({kPushRecord, kSetFp, kCall, kPopRecord, kReturn});
  EXPECT_EQ(frame_of(infer_rule(code, 0, false)), kFrameless);
  EXPECT_EQ(frame_of(infer_rule(code, 4, false)), kPushed);
  EXPECT_EQ(frame_of(infer_rule(code, 12, true)), kPushed);
  EXPECT_EQ(frame_of(infer_rule(code, 16, false)), kFrameless);
}

TEST(Aarch64Inference, DoesNotRunOnFromACallThatNeverReturns) {
  Words code({kPushRecord, kCall, kPushRecord, kCall, kPopRecord, kReturn});
  EXPECT_FALSE(infer_rule(code, 4, false));
  EXPECT_FALSE(infer_rule(code, 8, true));
  EXPECT_EQ(frame_of(infer_rule_from_start(code, 0, 8)), kPushed);
}

TEST(Aarch64Inference, MendsTablesThatAreRightOnlyAtCalls) {
  Words code({kPushRecord, kSetFp, kCall, kPopRecord, kJumpThroughX1});
  code.rows = {{0, {.kind = Rule::from_sp}}, {8, {32, -24, -32, Rule::from_fp}}};
  EXPECT_EQ(frame_of(code.mended(0)), kFrameless);
  EXPECT_EQ(frame_of(code.mended(4)), kPushed);
  EXPECT_EQ(code.mended(8), code.rows[8]);
  EXPECT_EQ(code.mended(12), code.rows[8]);
  EXPECT_EQ(frame_of(code.mended(16)), kFrameless);
}

TEST(Aarch64Inference, EndsOnAnyWords) {
  std::mt19937 random(10);
  const u32 likely[] = {kPushRecord, kSetFp, kCall, kPopRecord, kReturn, kLoop, 0xd1400bff, 0xb4ffffc0};
  for (int round = 0; round < 2000; ++round) {
    std::vector<u32> words(24);
    for (u32& word : words) word = random() % 2 != 0 ? random() : likely[random() % std::size(likely)];
    Words code(words);
    const u64 address = random() % 26 * kInstructionSize;
    for (const auto& rule :
         {infer_rule(code, address, round % 2 != 0), infer_rule_from_start(code, 0, address)})
      EXPECT_TRUE(!rule || (rule->cfa_offset >= 0 && rule->return_offset <= 0 && rule->fp_offset <= 0));
  }
}

// Each address is its own frame.
class RuledCode final : public CodeMap {
 public:
  RuledCode(std::map<u64, Rule> rules, u64 end) : rules_(std::move(rules)) { note_code_end(end); }

  Stepper* stepper_for(u64 /*address*/) override { return nullptr; }
  FrameId native_frame(u64 address, bool /*is_return*/) override { return address; }
  const FrameRule* frame_rule(u64 /*address*/, bool /*is_return*/) override { return nullptr; }
  bool may_be_return_address(u64 address) override { return rules_.contains(address); }
  void begin_walk(const Capture& /*capture*/) override {}

  // The stack is at 0x7000, and the link register holds 2.
  std::vector<FrameId> whole_stack(u64 pc, u64 frame_pointer, const std::vector<u64>& words) {
    const Segment stack{0x7000, {reinterpret_cast<const u8*>(words.data()), words.size() * sizeof(u64)}};
    Capture capture{.arch = Arch::aarch64, .segments = {&stack, 1}};
    capture.registers.pc = pc;
    capture.registers.set(sp, stack.address);
    capture.registers.set(fp, frame_pointer);
    capture.registers.set(lr, 2);
    Walk walk;
    SiteCache sites;
    walk_stack(*this, sites, capture, walk);
    return walk.end == StackEnd::root ? walk.frames : std::vector<FrameId>{};
  }

 private:
  Site resolve(u64 address, bool /*is_return*/) override {
    if (!rules_.contains(address)) return {{.kind = Rule::not_code}};
    return {rules_[address], static_cast<FrameId>(address)};
  }

  std::map<u64, Rule> rules_;
};

TEST(Aarch64Walk, StripsSignaturesOfAnyWidth) {
  for (const int bits : {39, 42, 47, 48}) {
    RuledCode code({{1, {.kind = Rule::from_sp}},
                    {2, {16, -8, 0, Rule::from_sp, Rule::signed_return}},
                    {9, {.kind = Rule::root}}},
                   (u64{1} << bits) - 4096);
    const u64 signature = u64{0x7f} << bits;
    EXPECT_EQ(code.whole_stack(1, 0, {0, 2 | signature, 0, 9 | signature}),
              (std::vector<FrameId>{1, 2, 2, 9}));
  }
}

TEST(Aarch64Walk, AFrameRecordLeadsOnOnlyToAFunctionThatHasOne) {
  const Rule generated{.kind = Rule::frame_pointer};
  RuledCode code({{1, generated},
                  {3, {16, -8, -16, Rule::from_sp, Rule::has_frame_record}},
                  {4, {16, -8, -16, Rule::from_sp}},
                  {8, {.kind = Rule::root}},
                  {9, {.kind = Rule::root}}},
                 4096);
  // The two words behind the record are locals, which look like the caller's frame.
  EXPECT_EQ(code.whole_stack(1, 0x7000, {0x7020, 3, 0, 8, 0, 9}), (std::vector<FrameId>{1, 3, 9}));
  EXPECT_TRUE(code.whole_stack(1, 0x7000, {0x7020, 4, 0, 8, 0, 9}).empty());
}

}  // namespace
}  // namespace rootward::aarch64
