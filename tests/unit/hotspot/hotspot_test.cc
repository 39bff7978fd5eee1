#include <gtest/gtest.h>

#include <random>

#include "hotspot/small_jvm.h"

namespace rootward::hotspot {
namespace {

using namespace std::string_literals;

TEST(LineTable, FindsTheLastLineThatStartsAtOrBeforeABytecode) {
  // Line 300 at 0, 302 at 4, and then back: 299 at 2.
  for (const auto& [version, table] : {std::pair{19U, "\xff\x00\xd8\x06\x22\xff\x03\x05\x00"s},
                                       std::pair{20U, "\xff\x01\xd9\x07\x22\xff\x04\x06\x00"s}}) {
    std::vector<u32> lines;
    for (u32 index = 0; index < 6; ++index) lines.push_back(line_of_bytecode(table, index, version));
    EXPECT_EQ(lines, (std::vector<u32>{300, 300, 299, 299, 302, 302})) << version;
  }
  EXPECT_EQ(line_of_bytecode("\xff\x01", 0, 21), 0U);
}

TEST(Scopes, ThatReferToThemselvesAreMalformed) {
  const DebugInfo debug{.scopes = "\xff\x01\x01\x01\x00\x00\x00"s, .metadata = "12345678"};
  EXPECT_TRUE(debug.scopes_of({0, 1}, 17).outermost_first.empty());
}

TEST(Locator, IsAPointerOrAnOffsetByItsWidth) {
  const std::string header = "\x01\x00\x02\x00\x03\x00\x00\x00"s;
  EXPECT_EQ((Locator{0, 8}.address(header, 0x100)), 0x300020001U);
  EXPECT_EQ((Locator{0, 4}.address(header, 0x100)), 0x20101U);
  EXPECT_EQ((Locator{0, 2}.address(header, 0x100)), 0x101U);
  EXPECT_EQ(Locator{}.address(header, 0x100), 0x100U);
}

TEST(JavaName, IsSpelledAsJavaDoes) {
  EXPECT_EQ(java_name("java/util/Map$Entry"), "java.util.Map$Entry");
  EXPECT_EQ(java_name("app/Main$$Lambda+0x00007f0a4c000a08"), "app.Main$$Lambda");
  EXPECT_EQ(java_name("a\xed\xa0\xb5\xed\xb4\xb8z"), "a\U0001D538z");
  EXPECT_EQ(java_name("\xed\xa0\xb5"), "\xed\xa0\xb5");
}

class X64Jvm : public SmallJvm {
 protected:
  X64Jvm() : SmallJvm("\xff\xd6\xc3", 2) {}

  // Walks from `offset` in the code, with `used` bytes on the stack below the return address.
  std::string walk(Walker& walker, u64 pc, u64 used, bool has_saved_fp, u64 time) {
    constexpr u64 kReturnSlot = kStack + 64;
    constexpr u64 kCallersFp = kStack + 96;
    std::array<u64, 16> stack{};
    stack[7] = has_saved_fp ? kCallersFp : 0;
    stack[8] = kHeap + 8 + kCodeOffset + 2;
    stack[13] = 0xc0de;
    Cursor cursor;
    cursor.registers.pc = pc;
    cursor.registers.set(x86_64::rsp, kReturnSlot - used);
    cursor.registers.set(x86_64::rbp, has_saved_fp ? 0xbad : kCallersFp);
    return spell_walk(walker, cursor, stack, time);
  }

  const std::string kCompiled =
      "\x89\x84\x24\x00\xc0\xfe\xff"  //  0: mov [rsp-0x14000], eax
      "\x55"                          //  7: push rbp
      "\x48\x83\xec\x10"              //  8: sub rsp, 16
      "\x50"                          // 12: push rax
      "\x48\xff\xcd"                  // 13: dec rbp
      "\x75\xfb"                      // 16: jnz 13
      "\x58"                          // 18: pop rax
      "\x48\x83\xc4\x10"              // 19: add rsp, 16
      "\x5d"                          // 23: pop rbp
      "\xc3"s;                        // 24: ret
};

TEST_F(X64Jvm, EveryInstructionOfAMethodLeadsToItsCaller) {
  const u64 code = put_compiled("run", 1, kCompiled);
  const auto walker = make_x86_64_walker(layout_, jvm_);
  const std::map<u64, u64> used_at{{0, 0},   {7, 0},   {8, 8},   {12, 24}, {13, 32},
                                   {16, 32}, {18, 32}, {19, 24}, {23, 8},  {24, 0}};
  for (const auto& [offset, used] : used_at)
    EXPECT_EQ(walk(*walker, code + offset, used, used != 0, monotonic_now()), "app.Main.run call_stub C")
        << offset;
}

TEST_F(X64Jvm, APollOfTheGlobalPageGivesTheInlinedMethods) {
  const u64 code = put_compiled("run", 1, "\x90\x85\x05\x00\x10\x00\x00\xeb\xf7"s);  // nop; poll; jmp 0
  const u64 blob = code - kCodeOffset;
  jvm_.put<u32>(blob + 96, 0x200);
  jvm_.put(blob + 0x200, Target(jvm_).value(blob + 40));
  jvm_.put(blob + 0x208, words({const_method("app/Main", "inlined")}));
  jvm_.put(blob + 88, blob + 0x210);
  jvm_.put_bytes(blob + 0x210, "\xff\x00\x01\x01\x00\x00\x00\x01\x02\x01\x01\x00\x00"s);
  jvm_.put<u32>(blob + 84, 0x220);
  jvm_.put(blob + 0x220, u64{7} << 32 | 1);
  jvm_.put<u32>(blob + 100, 0x228);
  EXPECT_EQ(walk(*make_x86_64_walker(layout_, jvm_), code, 24, true, monotonic_now()),
            "app.Main.run call_stub C");
  EXPECT_EQ(jvm_.frames[1].lines.back().function, "app.Main.inlined");
}

TEST_F(X64Jvm, ACallsStubMayFollowTheHandlers) {
  const std::string far_jump = "\xe9\x00\x10\x00\x00"s;
  // A call and the method's end, then the handler at 8, and the stub at 13.
  const u64 code = put_compiled("run", 1, "\xff\xd6\x48\x83\xc4\x10\x5d\xc3" + far_jump + far_jump);
  jvm_.put<u32>(code - kCodeOffset + 52, kCodeOffset + 8);
  jvm_.put(code - kCodeOffset + 64, code + 8);
  const std::array<u64, 8> stack{code + 2, 0, 0, kStack + 48, kHeap + 8 + kCodeOffset + 2, 0, 0, 0xc0de};
  Cursor cursor;
  cursor.registers.pc = code + 13;
  cursor.registers.set(x86_64::rsp, kStack);
  EXPECT_EQ(spell_walk(*make_x86_64_walker(layout_, jvm_), cursor, stack, monotonic_now()),
            "app.Main.run call_stub C");
}

TEST_F(X64Jvm, AFrameThatDoesNotReturnToACallEndsTheWalk) {
  const u64 code = put_compiled("run", 1, kCompiled);
  const auto walker = make_x86_64_walker(layout_, jvm_);
  EXPECT_EQ(walk(*walker, code + 13, 40, true, monotonic_now()), "app.Main.run lost");
}

// A stub that never returns, on a stack whose other slots hold return addresses too.
class LitteredJvm : public X64Jvm {
 protected:
  std::string walk_stub(const std::string& ending, bool has_frame) {
    const std::string prologue = "\x55\x48\x89\xe5\x48\x83\xec\x10";  // push rbp; mov rbp, rsp; sub rsp, 16
    const u64 code = put_blob(1, "stub", prologue + ending);
    jvm_.put<u32>(code - kCodeOffset + 12, 4);
    constexpr u64 kCallersFp = kStack + 112;
    std::array<u64, 16> stack{};
    stack.fill(kHeap + 8 + kCodeOffset + 2);
    stack[7] = stack[10] = kCallersFp;
    stack[15] = 0xc0de;
    Cursor cursor;
    cursor.registers.pc = code + (has_frame ? prologue.size() : 0);
    cursor.registers.set(x86_64::rsp, kStack + (has_frame ? 40 : 64));
    cursor.registers.set(x86_64::rbp, has_frame ? kStack + 56 : kCallersFp);
    return spell_walk(*make_x86_64_walker(layout_, jvm_), cursor, stack, monotonic_now());
  }
};

TEST_F(LitteredJvm, AStubMayJumpAwayWithItsFrameStanding) {
  const std::string far_jump = "\xe9\x00\x10\x00\x00"s;
  EXPECT_EQ(walk_stub(far_jump, true), "stub call_stub C");
  EXPECT_EQ(walk_stub(far_jump, false), "stub call_stub C");
}

TEST_F(LitteredJvm, AStubsFrameSizeCountsOnlyOnceItsFrameIsBuilt) {
  const std::string halt = "\xf4";
  EXPECT_EQ(walk_stub(halt, true), "stub call_stub C");
  EXPECT_EQ(walk_stub(halt, false), "stub lost");
}

TEST_F(X64Jvm, CodeThatWasReplacedHasTheNameOfItsTimeOrNone) {
  const u64 code = put_compiled("before", 1, kCompiled);
  const auto walker = make_x86_64_walker(layout_, jvm_);
  const u64 early = monotonic_now();
  EXPECT_EQ(walk(*walker, code, 0, false, early), "app.Main.before call_stub C");
  const u64 unclear = monotonic_now() + 1;
  put_compiled("after", 2, kCompiled);
  EXPECT_EQ(walk(*walker, code, 0, false, early), "app.Main.before call_stub C");
  EXPECT_EQ(walk(*walker, code, 0, false, unclear).find("app."), std::string::npos);
  EXPECT_EQ(walk(*walker, code, 0, false, monotonic_now()), "app.Main.after call_stub C");
}

TEST_F(X64Jvm, WhatIsKnownServesAfterTheJvmHasExited) {
  const u64 code = put_compiled("run", 1, kCompiled);
  const auto walker = make_x86_64_walker(layout_, jvm_);
  walk(*walker, code, 0, false, monotonic_now());
  jvm_.exit();
  EXPECT_EQ(walk(*walker, code, 0, false, monotonic_now()), "app.Main.run call_stub C");
}

TEST_F(X64Jvm, AMethodThatWasReplacedHasTheNameOfItsTimeOrNone) {
  Methods methods(layout_, Target(jvm_));
  const u64 method = words({const_method("Tick", "run")});
  EXPECT_EQ(methods.find(method, monotonic_now())->name, "Tick.run");
  const u64 unclear = monotonic_now() + 1;
  jvm_.put(method, const_method("Tock", "run"));
  EXPECT_EQ(methods.find(method, unclear), nullptr);
  EXPECT_EQ(methods.find(method, monotonic_now())->name, "Tock.run");
}

TEST_F(X64Jvm, ScopesThatBeginWithAnotherMethodGiveNoName) {
  FrameNames names(layout_, jvm_, Target(jvm_));
  Blob blob{.method = words({const_method("Main", "own")})};
  append_raw(blob.debug.metadata, blob.method);
  append_raw(blob.debug.metadata, words({const_method("Main", "other")}));
  blob.debug.scopes = "\xff\x00\x01\x01\x00\x00\x00\x00\x02\x01\x00\x00\x00"s;
  const FrameId own = names.compiled(blob, DebugInfo::Record{0, 1}, monotonic_now());
  EXPECT_EQ(jvm_.frames[own].lines[0].function, "Main.own");
  EXPECT_EQ(names.compiled(blob, DebugInfo::Record{0, 7}, monotonic_now()), names.unknown_method());
}

TEST_F(X64Jvm, OnlyJava8HoldsAnIndexInPlaceOfABytecodesAddress) {
  const u64 method = words({const_method("Main", "run")});
  for (const u32 version : {8, 9}) {
    layout_.version = version;
    FrameNames names(layout_, jvm_, Target(jvm_));
    EXPECT_EQ(names.interpreted(method, 3, monotonic_now()) != names.unknown_method(), version == 8);
    EXPECT_EQ(names.interpreted(method, 4, monotonic_now()), names.unknown_method());
  }
}

// A JVM with the counter of unloaded classes.
class UnloadingJvm : public X64Jvm {
 protected:
  UnloadingJvm() { counter_ = layout_.statics.unloaded_classes = words({0}); }

  void unload() { jvm_.put(counter_, ++unloaded_); }

  u64 counter_ = 0;
  u64 unloaded_ = 0;
};

TEST_F(X64Jvm, TheCounterOfUnloadedClassesIsFoundSharedOrNot) {
  constexpr u64 kEntrySize = 64;
  const u64 counters = words({0, 0, 0, 32, kEntrySize | u64{24} << 32, 0, 56, 0, 0, 0, 0, 0, 0});
  const u64 entry = counters + 32;
  const u64 other = words({kEntrySize | u64{24} << 32, 0, 56, 0, 0, 0, 0, 0});
  const u64 variables = words({7, words({0, 1, other, other + 56}), 0, words({0, 1, 2, entry, entry + 56})});
  jvm_.put_bytes(other + 24, "java.cls.loadedClasses");
  EXPECT_EQ(find_private_unload_counter(Target(jvm_), variables, 32), 0U);
  jvm_.put_bytes(entry + 24, "java.cls.unloadedClasses");
  EXPECT_EQ(find_unload_counter(Target(jvm_), counters, 32 + kEntrySize + 8), entry + 56);
  EXPECT_EQ(find_private_unload_counter(Target(jvm_), variables, 32), entry + 56);
}

TEST_F(X64Jvm, OverloadsDifferInTheirVariant) {
  Methods methods(layout_, Target(jvm_));
  const auto variant_of = [&](const std::string& descriptor) {
    const u64 pool = words({words({symbol("Shop")}), 0, 0, symbol("add"), symbol(descriptor)});
    const u64 method = words({words({pool, u64{4} << 48, 1 | 2 << 16, 0, 0})});
    return methods.line(*methods.find(method, monotonic_now()), 0).variant;
  };
  EXPECT_EQ(variant_of("()V"), "()");
  EXPECT_EQ(variant_of("(I[[JLjava/util/Map$Entry;)Z"), "(int, long[][], java.util.Map$Entry)");
  for (const std::string damaged : {"I", "([", "(Ljava", "(Q)V"})
    EXPECT_EQ(variant_of(damaged), "") << damaged;
}

TEST_F(UnloadingJvm, AHiddenClassLendsNoNameToOneThatCameAndWent) {
  Methods methods(layout_, Target(jvm_));
  const u64 method = words({const_method("Tick+0x1", "run")});
  EXPECT_EQ(methods.find(method, monotonic_now())->name, "Tick.run");
  unload();
  const u64 unclear = monotonic_now() + 1;
  unload();
  jvm_.put<u64>(method, 0);
  EXPECT_EQ(methods.find(method, unclear), nullptr);
}

TEST_F(UnloadingJvm, HiddenClassesAreInDoubtBeforeWeCameAndAfterItExited) {
  const u64 hidden = words({const_method("Tock+0x1", "run")});
  const u64 plain = words({const_method("Main", "run")});
  unload();
  const u64 before = monotonic_now() - 1;
  Methods methods(layout_, Target(jvm_));
  EXPECT_EQ(methods.find(hidden, before), nullptr);
  EXPECT_EQ(methods.find(plain, before)->name, "Main.run");
  EXPECT_EQ(methods.find(hidden, monotonic_now())->name, "Tock.run");
  jvm_.exit();
  EXPECT_EQ(methods.find(hidden, monotonic_now() + 1), nullptr);
  EXPECT_EQ(methods.find(plain, monotonic_now() + 1)->name, "Main.run");
}

TEST_F(UnloadingJvm, AMethodDoesNotGetTheNameOfTheClassBeforeIts) {
  Methods methods(layout_, Target(jvm_));
  const u64 holder = words({symbol("Tick")});
  const u64 pool = words({holder, 0, 0, symbol("run")});
  const auto method_in_pool = [&] { return words({words({pool, u64{4} << 48, 1, 0, 0})}); };
  const u64 early = monotonic_now();
  EXPECT_EQ(methods.find(method_in_pool(), early)->name, "Tick.run");
  unload();
  jvm_.put(holder, symbol("Tock"));
  const u64 method = method_in_pool();
  EXPECT_EQ(methods.find(method, early), nullptr);
  EXPECT_EQ(methods.find(method, monotonic_now())->name, "Tock.run");
}

TEST_F(X64Jvm, DamagedMemoryGivesShortWalks) {
  const u64 code = put_compiled("run", 1, kCompiled);
  const FakeJvm sound = jvm_;
  std::mt19937 random(5);
  for (int round = 0; round < 2000; ++round) {
    jvm_ = sound;
    for (int damage = 0; damage < 12; ++damage) {
      jvm_.put<u8>(code - kCodeOffset + random() % 104, random());
      jvm_.put<u8>(code + random() % kCompiled.size(), random());
      jvm_.put<u8>(kData + 0x1000 + random() % (free_ - kData - 0x1000), random());
      if (random() % 2 == 0) break;
    }
    const auto walker = make_x86_64_walker(layout_, jvm_);
    EXPECT_LT(walk(*walker, code + random() % kCompiled.size(), 24, true, monotonic_now()).size(), 1000U);
  }
}

TEST_F(X64Jvm, CodeThatIsReplacedDuringAWalkLeavesNothingDangling) {
  // A call with a record, and a return address that leads back into the method.
  const u64 code = put_compiled("run", 1, "\xff\xd6\xc3");
  const u64 blob = code - kCodeOffset;
  jvm_.put<u32>(blob + 84, 0x200);
  jvm_.put(blob + 88, blob + 0x200);
  jvm_.put<u32>(blob + 100, 0x208);
  jvm_.put(blob + 0x200, u64{1} << 32 | 2);
  const auto walker = make_x86_64_walker(layout_, jvm_);
  const u64 time = monotonic_now();
  walker->name(code, false, time);
  // A longer method takes its place, which shows only when the return address is looked up.
  jvm_.put<u32>(blob + 48, 2);
  jvm_.put(blob + 32, code + 0x40);
  std::array<u64, 8> stack{};
  stack[3] = code + 0x20;
  Cursor cursor;
  cursor.registers.pc = code;
  cursor.registers.set(x86_64::rsp, kStack);
  EXPECT_TRUE(spell_walk(*walker, cursor, stack, time).ends_with("lost"));
}

TEST_F(X64Jvm, HugeDebugDataIsReadOnlySoOften) {
  constexpr u32 kHuge = 8 << 20;
  const u64 code = put_compiled("run", 1, kCompiled);
  const u64 blob = code - kCodeOffset;
  jvm_.map(kHeap + kRegionSize, std::string(kHuge, '\0'));
  jvm_.put(blob + 88, kHeap + kRegionSize);
  jvm_.put<u32>(blob + 84, kHeap + kRegionSize + kHuge - blob);
  const auto walker = make_x86_64_walker(layout_, jvm_);
  for (u32 compile_id = 2; compile_id < 4 * WorkBudget::kBytesAtOnce / kHuge && jvm_.notes.empty();
       ++compile_id) {
    jvm_.put(blob + 48, compile_id);
    walk(*walker, code, 0, false, monotonic_now());
  }
  ASSERT_EQ(jvm_.notes.size(), 1U);
  EXPECT_EQ(jvm_.notes[0],
            "Process 1 made more than 256 MiB of names and code in a short time, so some of its frames have "
            "no names.");
}

}  // namespace
}  // namespace rootward::hotspot
