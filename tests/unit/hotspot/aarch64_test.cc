#include <random>

#include "hotspot/small_jvm.h"

namespace rootward::hotspot {
namespace {

std::string assembled(std::initializer_list<u32> words) {
  std::string bytes;
  for (const u32 word : words) append_raw(bytes, word);
  return bytes;
}

class Aarch64Jvm : public SmallJvm {
 protected:
  static constexpr u64 kCallStubReturn = kHeap + 8 + kCodeOffset + 4;
  static constexpr u64 kSignature = u64{0x2b} << 48;
  static constexpr u64 kCallersSp = kStack + 64;
  static constexpr u64 kCallersFp = kStack + 96;

  Aarch64Jvm() : SmallJvm(assembled({0xd63f0080 /* blr x4 */, 0xd65f03c0}), 4) {}

  // `is_saved` says whether the frame record is on the stack, and the registers hold something else.
  std::string walk(Walker& walker, u64 pc, u64 used, bool is_saved) {
    std::array<u64, 16> stack{};
    stack[6] = is_saved ? kCallersFp : 0;
    stack[7] = is_saved ? kCallStubReturn | kSignature : 0;
    stack[13] = 0xc0de | kSignature;
    Cursor cursor;
    cursor.registers.pc = pc;
    cursor.registers.set(aarch64::sp, kCallersSp - used);
    cursor.registers.set(aarch64::fp, is_saved ? 0xbad : kCallersFp);
    cursor.registers.set(aarch64::lr, is_saved ? pc : kCallStubReturn | kSignature);
    return spell_walk(walker, cursor, stack, monotonic_now());
  }

  const std::string kCompiled = assembled({
      0xd14053e9,  //  0: sub x9, sp, #0x14000
      0xf900013f,  //  4: str xzr, [x9]
      0xd503231f,  //  8: paciaz
      0xd10083ff,  // 12: sub sp, sp, #32
      0xa9017bfd,  // 16: stp x29, x30, [sp, #16]
      0xa9bf33e8,  // 20: stp x8, x12, [sp, #-16]!
      0xd63f0100,  // 24: blr x8
      0xa8c133e8,  // 28: ldp x8, x12, [sp], #16
      0xd10007bd,  // 32: sub x29, x29, #1
      0xb5fffffd,  // 36: cbnz x29, 32
      0xa9417bfd,  // 40: ldp x29, x30, [sp, #16]
      0x910083ff,  // 44: add sp, sp, #32
      0xd503239f,  // 48: autiaz
      0xd65f03c0,  // 52: ret
  });
};

TEST_F(Aarch64Jvm, EveryInstructionOfAMethodLeadsToItsCaller) {
  const u64 code = put_compiled("run", 1, kCompiled);
  const auto walker = make_aarch64_walker(layout_, jvm_);
  const u64 used[] = {0, 0, 0, 0, 32, 32, 48, 48, 32, 32, 32, 32, 0, 0};
  for (u64 index = 0; index < std::size(used); ++index)
    EXPECT_EQ(walk(*walker, code + 4 * index, used[index], index >= 5 && index <= 10),
              "app.Main.run call_stub C")
        << 4 * index;
}

TEST_F(Aarch64Jvm, AStubThatJumpsWithItsFrameStandingHasNotReturned) {
  const u64 code = put_blob(1, "table",
                            assembled({0xa9bf7bfd /* stp x29, x30, [sp, #-16]! */,
                                       0x910003fd /* mov x29, sp */, 0xd61f0100 /* br x8 */}));
  const auto walker = make_aarch64_walker(layout_, jvm_);
  EXPECT_EQ(walk(*walker, code, 0, false), "table lost");
  EXPECT_EQ(walk(*walker, code + 8, 0, false), "table call_stub C");
}

TEST_F(Aarch64Jvm, RandomCodeAndTablesCostABoundedNumberOfReads) {
  const char* const kinds[] = {"nmethod",          "native nmethod", "Interpreter",
                               "I2C/C2I adapters", "StubRoutines",   "handle_exception"};
  const u64 code = put_compiled("run", 1, kCompiled);
  const FakeJvm sound = jvm_;
  const u64 used = free_;
  std::mt19937 random(6);
  for (int round = 0; round < 1500; ++round) {
    jvm_ = sound;
    free_ = used;
    std::string bytes;
    while (bytes.size() < 0x200)
      append_raw(bytes, random() % 3 == 0 ? static_cast<u32>(random())
                                          : load<u32>(kCompiled.data() + random() % 14 * 4));
    put_blob(1, kinds[random() % std::size(kinds)], bytes);
    // The interpreter's table of codelets, and the list of routines, may lead anywhere.
    layout_.queue = {0, 8, 0, 8};
    layout_.statics.stub_descriptions = words({code + random() % 64 * 8});
    jvm_.put(kData + 16, words({code - random() % 2 * 64, random()}));
    for (u64 damage = random() % 4; damage > 0; --damage) {
      jvm_.put<u8>(code - kCodeOffset + random() % 104, random());
      jvm_.put<u8>(kSegmentMap + random() % 4, random());
      jvm_.put<u8>(kData + 0x1000 + random() % (free_ - kData - 0x1000), random());
    }
    const auto walker = (round % 2 == 0 ? make_aarch64_walker : make_x86_64_walker)(layout_, jvm_);
    std::array<u64, 64> stack{};
    const auto any_value = [&] { return (random() % 2 == 0 ? code : kStack) + random() % 128 * 4; };
    for (u64& word : stack) word = any_value();
    Cursor cursor{.exact = round % 4 < 2};
    for (unsigned number = 0; number < Registers::kCount; ++number) cursor.registers.set(number, any_value());
    cursor.registers.set(round % 2 == 0 ? unsigned{aarch64::sp} : unsigned{x86_64::rsp}, kStack);
    cursor.registers.pc = code + random() % 128 * 4;
    jvm_.reads = 0;
    EXPECT_LT(spell_walk(*walker, cursor, stack, monotonic_now()).size(), 4000U);
    EXPECT_LE(jvm_.reads, WorkBudget::kWorkPerWalk + WorkBudget::kWorkPerCopiedByte * sizeof stack);
  }
}

}  // namespace
}  // namespace rootward::hotspot
