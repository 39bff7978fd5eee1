#include <dwarf.h>
#include <gtest/gtest.h>

#include <map>
#include <random>

#include "unwind/cfi_program.h"
#include "unwind/expression.h"
#include "unwind/hole_filler.h"
#include "unwind/stack_joiner.h"
#include "unwind/x86_64_inference.h"

namespace rootward {
namespace {

constexpr u64 kStackStart = 0x7000;

// Code in which each address is its own frame.
class PlainCode final : public CodeMap {
 public:
  Stepper* stepper_for(u64 /*address*/) override { return nullptr; }
  FrameId native_frame(u64 address, bool /*is_return*/) override { return address; }
  const FrameRule* frame_rule(u64 address, bool /*is_return*/) override { return &rows.at(address); }
  bool may_be_return_address(u64 address) override { return rows.contains(address); }
  void begin_walk(const Capture& /*capture*/) override {}

  void add(u64 address, unsigned base, i64 offset, const std::vector<RegisterRule>& more = {}) {
    FrameRule& row =
        rows[address] = {.cfa_register = base, .cfa_offset = offset, .return_register = x86_64::rip};
    row.set({RegisterRule::at_offset, x86_64::rip, -8});
    for (const RegisterRule& rule : more) row.set(rule);
  }
  void add_root(u64 address) { add(address, x86_64::rsp, 8, {{RegisterRule::undefined, x86_64::rip}}); }

  std::map<u64, FrameRule> rows;
  SiteCache sites;

 private:
  Site resolve(u64 address, bool /*is_return*/) override {
    if (!rows.contains(address)) return {{.kind = Rule::not_code}};
    return {compile_rule(Arch::x86_64, rows[address]), static_cast<FrameId>(address)};
  }
};

Segment words_at(u64 address, std::span<const u64> words) {
  return {address, {reinterpret_cast<const u8*>(words.data()), words.size_bytes()}};
}

Capture capture_at(u64 pc, std::span<const Segment> segments) {
  Capture capture{Arch::x86_64};
  for (unsigned number = 0; number < x86_64::rip; ++number) capture.registers.set(number, 0);
  capture.registers.set(x86_64::rsp, kStackStart);
  capture.registers.pc = pc;
  capture.segments = segments;
  return capture;
}

Walk walk_words(PlainCode& code, u64 pc, const std::vector<u64>& words) {
  const Segment segment = words_at(kStackStart, words);
  Walk walk;
  walk_stack(code, code.sites, capture_at(pc, {&segment, 1}), walk);
  return walk;
}

using Frames = std::vector<FrameId>;

TEST(Walker, SaysHowItEnded) {
  PlainCode code;
  code.add(1, x86_64::rsp, 16);
  code.add(2, x86_64::rsp, 0);
  code.add_root(9);
  EXPECT_EQ(walk_words(code, 1, {0, 1, 0, 9}).frames, (Frames{1, 1, 9}));
  EXPECT_EQ(walk_words(code, 1, {0, 1, 0, 9}).end, StackEnd::root);
  EXPECT_EQ(walk_words(code, 1, {0, 1, 0}).end, StackEnd::unreadable);
  EXPECT_EQ(walk_words(code, 1, {0, 2, 0}).end, StackEnd::no_progress);
  EXPECT_EQ(walk_words(code, 1, {0, 77}).frames, Frames{1});
}

TEST(Walker, AZeroReturnAddressIsNoRoot) {
  PlainCode code;
  code.add(1, x86_64::rsp, 8);
  EXPECT_EQ(walk_words(code, 1, {0, 0}).end, StackEnd::bad_address);
}

TEST(Walker, RecoversAnyRegisterThatAnOuterFrameNeeds) {
  PlainCode code;
  code.add(1, x86_64::rsp, 16, {{RegisterRule::at_offset, x86_64::rbx, -16}});
  code.add(2, x86_64::rsp, 8);
  code.add(3, x86_64::rbx, 8);
  code.add_root(9);
  EXPECT_EQ(walk_words(code, 1, {kStackStart + 40, 2, 3, 0, 0, 9}).frames, (Frames{1, 2, 3, 9}));
}

TEST(Walker, RandomRulesOverRandomMemoryAlwaysEnd) {
  std::mt19937 random(1);
  for (int round = 0; round < 2000; ++round) {
    PlainCode code;
    for (u64 address = 0; address < 6; ++address) {
      const RegisterRule rule{static_cast<RegisterRule::Kind>(random() % 5), static_cast<u8>(random() % 17),
                              static_cast<i64>(random() % 5) * 8 - 24};
      code.add(address, random() % 3 + x86_64::rdi, static_cast<i64>(random() % 5) * 8 - 8, {rule});
    }
    std::vector<u64> words(32);
    for (u64& word : words) word = random() % 3 == 0 ? kStackStart + random() % 32 * 8 : random() % 6;
    ASSERT_LT(walk_words(code, 0, words).frames.size(), 200U);
  }
}

// A recursion of 40 frames below `entry`, of which the dump holds 20.
class JoinerTest : public testing::Test {
 protected:
  static std::vector<u64> stack_below(u64 entry, u64 function = 1) {
    std::vector<u64> words(40, function);
    words.insert(words.end(), {entry, 9});
    return words;
  }

  // The entry that the sample was joined to, or 0.
  FrameId join(u64 millisecond, const std::vector<u64>& later, u64 delay = 0) {
    const std::vector<u64> words(20, 1);
    const Segment dump = words_at(kStackStart, words);
    Capture capture = capture_at(1, {&dump, 1});
    capture.beyond_copy = StackEnd::dump_end;
    capture.later = words_at(kStackStart, later);
    capture.later_time = later.empty() ? 0 : (millisecond + delay) * 1'000'000 + 1;
    Walk walk;
    walk_stack(code_, code_.sites, capture, walk, true);
    if (!joiner_.join(code_, code_.sites, capture, millisecond * 1'000'000, walk)) return 0;
    EXPECT_EQ(walk.frames.size(), 43U);
    return walk.frames[41];
  }

  void SetUp() override {
    for (const u64 address : {1, 2, 5, 6}) code_.add(address, x86_64::rsp, 8);
    code_.add_root(9);
  }

  PlainCode code_;
  StackJoiner joiner_;
};

TEST_F(JoinerTest, AWitnessMustShareTheOverlap) {
  EXPECT_EQ(join(1, stack_below(5, 2)), 0U);
  EXPECT_EQ(join(2, stack_below(5)), 5U);
}

TEST_F(JoinerTest, WitnessesThatDisagreeJoinNothing) {
  EXPECT_EQ(join(1, stack_below(5)), 5U);
  EXPECT_EQ(join(2, stack_below(6), 5), 0U);
  EXPECT_EQ(join(3, stack_below(6), 4), 0U);
  EXPECT_EQ(join(8, stack_below(6)), 6U);
}

TEST_F(JoinerTest, ALoneWitnessMustBeFresh) {
  EXPECT_EQ(join(1, stack_below(5), 50), 0U);
  EXPECT_EQ(join(200, stack_below(5)), 5U);
  EXPECT_EQ(join(210, {}), 5U);
  EXPECT_EQ(join(225, {}), 0U);
}

TEST_F(JoinerTest, AWitnessOutOfReachStillObjects) {
  EXPECT_EQ(join(1, stack_below(5)), 5U);
  EXPECT_EQ(join(2, stack_below(6), 150), 0U);
  EXPECT_EQ(join(500, stack_below(5)), 0U);
  EXPECT_EQ(join(501, stack_below(5)), 5U);
}

TEST_F(JoinerTest, NoLoneWitnessServesWhileTheRecorderIsHeldUp) {
  EXPECT_EQ(join(1, stack_below(5)), 5U);
  EXPECT_EQ(join(2, stack_below(5), 498), 0U);
  EXPECT_EQ(join(499, stack_below(5), 1), 0U);
  EXPECT_EQ(join(501, stack_below(5)), 5U);
}

TEST_F(JoinerTest, APathThatLasts200MsIsNeverMistakenHoweverLateTheCopiesAre) {
  std::mt19937 random(1);
  std::vector<u64> entry_at;  // By millisecond.
  for (u64 entry = 5; entry_at.size() < 100'000; entry = 11 - entry)
    entry_at.insert(entry_at.end(), 200 + random() % 200, entry);
  u64 joined = 0;
  for (u64 now = 1; now < 99'000;) {
    const u64 read_at = now + (random() % 100 == 0 ? random() % 700 : 0);
    for (; now <= read_at; ++now) {
      const FrameId entry = join(now, stack_below(entry_at[read_at]), read_at - now);
      ASSERT_TRUE(entry == 0 || entry == entry_at[now]) << now;
      joined += entry != 0 ? 1 : 0;
    }
  }
  EXPECT_GT(joined, 20'000U);
}

// A stack of 1,024 one-word frames, of which those from 400 to 599 cannot be copied.
class HoleFillerTest : public testing::Test {
 protected:
  using Words = std::vector<u64>;
  static constexpr u64 kMillisecond = 1'000'000;

  static Words stack_with(std::size_t index, u64 function) {
    Words words(1024, 1);
    words[index] = function;
    words.back() = 9;
    return words;
  }

  void remember(u64 millisecond, const Words& words, i32 tid = 1) {
    const auto owner = std::make_shared<Words>(words);
    const Segment whole = words_at(kStackStart, *owner);
    Capture capture = capture_at(1, {&whole, 1});
    capture.owner = owner;
    last_owner_ = owner;
    filler_.remember(tid, millisecond * kMillisecond, capture);
  }

  // The function that word 500 was taken to return to, or 0.
  FrameId fill(u64 millisecond, const Words& live = {}, u64 delay = 0) {
    const Words words = stack_with(0, 1);
    const Segment segments[] = {words_at(kStackStart, std::span(words).first(400)),
                                words_at(hole_.end, std::span(words).subspan(600))};
    Capture capture = capture_at(1, segments);
    capture.registers.set(x86_64::rsp, sp_);
    capture.holes = {&hole_, 1};
    capture.open_ended = open_ended_;
    const auto read = [&](u64 address, std::span<u8> into) -> std::size_t {
      ++reads_;
      if (live.empty()) return 0;
      std::ranges::copy(words_at(0, live).bytes.subspan(address - kStackStart, into.size()), into.begin());
      return into.size();
    };
    Walk walk;
    if (!filler_.fill(code_, code_.sites, {read, [&] { return (millisecond + delay) * kMillisecond; }}, 1,
                      millisecond * kMillisecond, capture, walk))
      return 0;
    return walk.frames.at(walk.frames.size() - (words.size() - 500));
  }

  void SetUp() override {
    for (const u64 address : {1, 5, 6}) code_.add(address, x86_64::rsp, 8);
    code_.add_root(9);
  }

  const Hole hole_{kStackStart + u64{400} * 8, kStackStart + u64{600} * 8};
  u64 sp_ = kStackStart;
  bool open_ended_ = false;
  int reads_ = 0;
  std::weak_ptr<Words> last_owner_;
  PlainCode code_;
  HoleFiller filler_;
};

TEST_F(HoleFillerTest, EitherWitnessServesWhileItIsFresh) {
  EXPECT_EQ(fill(1), 0U);
  EXPECT_EQ(fill(2, stack_with(500, 6), 99), 6U);
  EXPECT_EQ(fill(3, stack_with(500, 6), 101), 0U);
  remember(10, stack_with(500, 5));
  EXPECT_EQ(fill(109), 5U);
  EXPECT_EQ(fill(111), 0U);
}

TEST_F(HoleFillerTest, AWitnessMustShareBothRims) {
  for (const std::size_t index : {272, 399, 600, 727}) {
    remember(1, stack_with(index, 5));
    EXPECT_EQ(fill(2, stack_with(index, 5)), 0U) << index;
  }
  remember(3, stack_with(271, 5));
  EXPECT_EQ(fill(4), 1U);
}

TEST_F(HoleFillerTest, WitnessesThatDisagreeFillNothing) {
  remember(1, stack_with(500, 5));
  EXPECT_EQ(fill(2, stack_with(500, 6)), 0U);
  EXPECT_EQ(fill(2, stack_with(500, 5)), 5U);
  EXPECT_EQ(fill(2, stack_with(500, 6), 500), 0U);
  EXPECT_EQ(fill(150, stack_with(500, 6)), 0U);
}

TEST_F(HoleFillerTest, AnotherThreadIsNoWitness) {
  remember(1, stack_with(500, 5), 2);
  EXPECT_EQ(fill(2), 0U);
}

TEST_F(HoleFillerTest, WhatLiesBelowTheStackPointerProvesNothing) {
  remember(1, stack_with(500, 5));
  sp_ = hole_.start - 8;
  EXPECT_EQ(fill(2, stack_with(500, 5)), 0U);
  EXPECT_EQ(reads_, 1);
}

TEST_F(HoleFillerTest, TheMemoryAroundAFiberIsNotRead) {
  open_ended_ = true;
  remember(1, stack_with(500, 5));
  EXPECT_EQ(fill(2, stack_with(500, 6)), 5U);
  EXPECT_EQ(reads_, 0);
}

TEST_F(HoleFillerTest, OldCopiesAreFreed) {
  remember(1, stack_with(500, 5));
  const std::weak_ptr<Words> first = last_owner_;
  remember(50, stack_with(500, 5), 2);
  EXPECT_FALSE(first.expired());
  remember(250, stack_with(500, 5), 2);
  EXPECT_TRUE(first.expired());
}

std::optional<u64> value_of(const std::vector<u8>& expression) {
  const std::vector<u64> words{11, 22};
  const Segment segment = words_at(kStackStart, words);
  u64 value = 0;
  const Unwound result =
      evaluate_expression(expression, 100, capture_at(0, {}).registers, Memory({&segment, 1}), value);
  return result == Unwound::ok ? std::optional(value) : std::nullopt;
}

TEST(Expression, Computes) {
  EXPECT_EQ(value_of({DW_OP_breg7, 8, DW_OP_deref, DW_OP_plus}), 122U);
  EXPECT_EQ(value_of({DW_OP_const1s, 0xf0, DW_OP_and}), 96U);
  EXPECT_EQ(value_of({DW_OP_lit1, DW_OP_lit2, DW_OP_rot, DW_OP_minus}), 99U);
  EXPECT_EQ(value_of({DW_OP_lit1, DW_OP_bra, 1, 0, DW_OP_neg}), 100U);
}

TEST(Expression, RefusesWhatItCannotKnow) {
  EXPECT_EQ(value_of({DW_OP_deref}), std::nullopt);
  EXPECT_EQ(value_of({DW_OP_lit0, DW_OP_div}), std::nullopt);
  EXPECT_EQ(value_of({DW_OP_skip, 0xfd, 0xff}), std::nullopt);
  EXPECT_EQ(value_of({DW_OP_drop}), std::nullopt);
}

// A CIE and one FDE for [0x1000, 0x1020): push %rbp at its first byte.
const std::vector<u8> kEhFrame = {18, 0,    0,    0, 0,    0,    0, 0,  1, 'z',  'R',  0,  1,    0x78, 16,
                                  1,  3,    0x0c, 7, 8,    0x90, 1, 18, 0, 0,    0,    26, 0,    0,    0,
                                  0,  0x10, 0,    0, 0x20, 0,    0, 0,  0, 0x41, 0x0e, 16, 0x86, 2};

TEST(CfiTable, CompilesTheRowForAnAddress) {
  const CfiTable table = CfiTable::eh_frame({0, kEhFrame}, {});
  EXPECT_FALSE(table.find(0x1020));
  EXPECT_EQ(compile_rule(Arch::x86_64, *cfi_row(*table.find(0x1000), 0x1000)).cfa_offset, 8);
  const Rule rule = compile_rule(Arch::x86_64, *cfi_row(*table.find(0x1001), 0x1001));
  EXPECT_EQ(std::tuple(rule.kind, rule.cfa_offset, rule.return_offset, rule.fp_offset),
            std::tuple(Rule::from_sp, 16, -8, -16));
}

TEST(CfiTable, DamageNeverYieldsAnEntryForAnotherAddress) {
  std::mt19937 random(1);
  for (int round = 0; round < 20000; ++round) {
    std::vector<u8> bytes = kEhFrame;
    for (int i = 0; i < 3; ++i) bytes[random() % bytes.size()] = random();
    const std::optional<Fde> fde = CfiTable::eh_frame({0, bytes}, {}).find(0x1010);
    if (!fde) continue;
    ASSERT_TRUE(fde->start <= 0x1010 && 0x1010 < fde->end);
    if (const std::optional<FrameRule> row = cfi_row(*fde, 0x1010)) {
      Registers registers = capture_at(0x1010, {}).registers;
      apply_rule(Arch::x86_64, *row, Memory({}), registers);
    }
  }
}

class BareCode final : public CodeView {
 public:
  explicit BareCode(std::vector<u8> bytes) : bytes_(std::move(bytes)) {}
  Bytes bytes_at(u64 address) override {
    return address < bytes_.size() ? Bytes(bytes_).subspan(address) : Bytes{};
  }
  std::optional<Rule> table_rule(u64 /*address*/) override { return std::nullopt; }

 private:
  std::vector<u8> bytes_;
};

TEST(Inference, DoesNotRunOnIntoTheNextFunction) {
  // push %rbx; call abort; nop; then another function: push %rbp; pop %rbp; ret
  BareCode code({0x53, 0xe8, 0, 1, 0, 0, 0x90, 0x55, 0x5d, 0xc3});
  EXPECT_FALSE(x86_64::infer_rule(code, 1, false));
  EXPECT_FALSE(x86_64::infer_rule(code, 6, true));
  EXPECT_EQ(x86_64::infer_rule_from_start(code, 0, 6)->cfa_offset, 16);
}

TEST(Inference, TakesNoFramePointerFromASlotThatIsYetToBeWritten) {
  // sub $8, %rsp; mov %rbp, (%rsp); xor %ebp, %ebp; pop %rbp; ret
  BareCode code({0x48, 0x83, 0xec, 0x08, 0x48, 0x89, 0x2c, 0x24, 0x31, 0xed, 0x5d, 0xc3});
  EXPECT_EQ(x86_64::infer_rule(code, 4, false), (Rule{16, -8, 0, Rule::from_sp, Rule::inferred}));
  EXPECT_EQ(x86_64::infer_rule(code, 8, false), (Rule{16, -8, -16, Rule::from_sp, Rule::inferred}));
}

TEST(Inference, DoesNotCountFromAPointerThatMovesInALoop) {
  // push %rbp; lea -64(%rsp), %rbp; then for ever: add $8, %rbp
  BareCode code({0x55, 0x48, 0x8d, 0x6c, 0x24, 0xc0, 0x48, 0x83, 0xc5, 0x08, 0xeb, 0xfa});
  EXPECT_EQ(x86_64::infer_rule_from_start(code, 0, 6), (Rule{16, -8, -16, Rule::from_sp, Rule::inferred}));
}

}  // namespace
}  // namespace rootward
