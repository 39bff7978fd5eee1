#include <gtest/gtest.h>

#include <random>

#include "hotspot/fake_jvm.h"
#include "runtimes/hotspot/x86_64_walker.h"

namespace rootward::hotspot {
namespace {

using namespace std::string_literals;

TEST(LineTable, FindsTheLastLineThatStartsAtOrBeforeABytecode) {
  // Line 300 at 0, 302 at 4, and then back: 299 at 2.
  for (const auto& [version, table] : {std::pair{17U, "\xff\x00\xd8\x06\x22\xff\x03\x05\x00"s},
                                       std::pair{21U, "\xff\x01\xd9\x07\x22\xff\x04\x06\x00"s}}) {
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

TEST(JavaName, IsSpelledAsJavaDoes) {
  EXPECT_EQ(java_name("java/util/Map$Entry"), "java.util.Map$Entry");
  EXPECT_EQ(java_name("app/Main$$Lambda+0x00007f0a4c000a08"), "app.Main$$Lambda");
  EXPECT_EQ(java_name("a\xed\xa0\xb5\xed\xb4\xb8z"), "a\U0001D538z");
  EXPECT_EQ(java_name("\xed\xa0\xb5"), "\xed\xa0\xb5");
}

// A JVM with one heap of code, in a layout of our own.
class SmallJvm : public testing::Test {
 protected:
  static constexpr u64 kData = 0x10000;
  static constexpr u64 kHeap = 0x100000;
  static constexpr u64 kSegmentMap = kData + 0x800;
  static constexpr u64 kStack = 0x700000;
  static constexpr u64 kBlobSize = 0x400;
  static constexpr u64 kCodeOffset = 0x100;
  static constexpr u64 kRegionSize = 0x8000;

  SmallJvm() {
    layout_.version = 17;
    layout_.statics = {kData, kData + 8, kData + 16, 0};
    layout_.array = {0, 8};
    layout_.heap = {0, 16, 32, 0, 8, 0, 8};
    layout_.blob = {0, 8, 12, 16, 24, 32};
    layout_.nmethod = {128, 40, 48, 52, 56, 64, 72, 80, 84, 88, 96, 100};
    layout_.pc_desc = {8, 0, 4};
    layout_.const_method = {32, 0, 8, 12, 14, 16};
    layout_.pool = {16, 0, 8};
    layout_.symbol = {0, 2};
    jvm_.map(kData, std::string(kRegionSize, '\0'));
    jvm_.map(kHeap, std::string(kRegionSize, '\0'));
    const u64 heap = words({kHeap, kHeap + kRegionSize, kSegmentMap, 0, 10});
    jvm_.put(kData, words({1, words({heap})}));
    // The call stub: one call.
    jvm_.put(kData + 8, put_blob(0, "StubRoutines", "\xff\xd6\xc3") + 2);
  }

  u64 allocate(std::string_view bytes) {
    jvm_.put_bytes(free_, bytes);
    return std::exchange(free_, free_ + bytes.size() + 8);
  }

  u64 words(std::initializer_list<u64> values) {
    return allocate({reinterpret_cast<const char*>(values.begin()), values.size() * 8});
  }

  u64 symbol(const std::string& text) {
    return allocate(std::string{static_cast<char>(text.size()), 0} + text);
  }

  u64 const_method(const std::string& holder, const std::string& name) {
    return words({words({words({symbol(holder)}), 0, 0, symbol(name)}), u64{4} << 48, 1, 0, 0});
  }

  // Gives the address of its code.
  u64 put_blob(u64 index, const std::string& name, const std::string& code) {
    const u64 blob = kHeap + index * kBlobSize + 8;
    jvm_.put<u8>(blob - 8, 1);
    jvm_.put(blob, allocate(name));
    jvm_.put<u32>(blob + 8, kBlobSize - 8);
    jvm_.put(blob + 24, blob + kCodeOffset);
    jvm_.put(blob + 32, blob + kCodeOffset + code.size());
    jvm_.put_bytes(blob + kCodeOffset, code);
    return blob + kCodeOffset;
  }

  u64 put_compiled(const std::string& name, u32 compile_id) {
    const u64 code = put_blob(1, "nmethod", kCompiled);
    const u64 blob = code - kCodeOffset;
    jvm_.put<u32>(blob + 12, 4);
    jvm_.put(blob + 40, words({const_method("app/Main", name)}));
    jvm_.put(blob + 48, compile_id);
    jvm_.put<u32>(blob + 52, kCodeOffset + kCompiled.size());
    return code;
  }

  // Walks from `offset` in the code, with `used` bytes on the stack below the return address.
  std::string walk(Walker& walker, u64 pc, u64 used, bool has_saved_fp, u64 time) {
    constexpr u64 kReturnSlot = kStack + 64;
    constexpr u64 kCallersFp = kStack + 96;
    std::array<u64, 16> stack{};
    stack[7] = has_saved_fp ? kCallersFp : 0;
    stack[8] = kHeap + 8 + kCodeOffset + 2;
    stack[13] = 0xc0de;
    const Segment segment{kStack, {reinterpret_cast<const u8*>(stack.data()), sizeof stack}};
    Cursor cursor;
    cursor.registers.pc = pc;
    cursor.registers.set(x86_64::rsp, kReturnSlot - used);
    cursor.registers.set(x86_64::rbp, has_saved_fp ? 0xbad : kCallersFp);
    std::vector<FrameId> frames;
    const Step step = walker.walk(cursor, Memory({&segment, 1}), time, frames);
    std::string text;
    for (const FrameId frame : frames) text += jvm_.frames[frame].lines[0].function + ' ';
    return text + (step.kind == Step::moved && cursor.registers.pc == 0xc0de ? "C" : "lost");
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

  FakeJvm jvm_;
  Layout layout_;
  u64 free_ = kData + 0x1000;
};

TEST_F(SmallJvm, EveryInstructionOfAMethodLeadsToItsCaller) {
  const u64 code = put_compiled("run", 1);
  Walker walker(layout_, jvm_);
  const std::map<u64, u64> used_at{{0, 0},   {7, 0},   {8, 8},   {12, 24}, {13, 32},
                                   {16, 32}, {18, 32}, {19, 24}, {23, 8},  {24, 0}};
  for (const auto& [offset, used] : used_at)
    EXPECT_EQ(walk(walker, code + offset, used, used != 0, monotonic_now()), "app.Main.run call_stub C")
        << offset;
}

TEST_F(SmallJvm, AFrameThatDoesNotReturnToACallEndsTheWalk) {
  const u64 code = put_compiled("run", 1);
  Walker walker(layout_, jvm_);
  EXPECT_EQ(walk(walker, code + 13, 40, true, monotonic_now()), "app.Main.run lost");
}

TEST_F(SmallJvm, CodeThatWasReplacedHasTheNameOfItsTimeOrNone) {
  const u64 code = put_compiled("before", 1);
  Walker walker(layout_, jvm_);
  const u64 early = monotonic_now();
  EXPECT_EQ(walk(walker, code, 0, false, early), "app.Main.before call_stub C");
  const u64 unclear = monotonic_now() + 1;
  put_compiled("after", 2);
  EXPECT_EQ(walk(walker, code, 0, false, early), "app.Main.before call_stub C");
  EXPECT_EQ(walk(walker, code, 0, false, unclear).find("app."), std::string::npos);
  EXPECT_EQ(walk(walker, code, 0, false, monotonic_now()), "app.Main.after call_stub C");
}

TEST_F(SmallJvm, WhatIsKnownServesAfterTheJvmHasExited) {
  const u64 code = put_compiled("run", 1);
  Walker walker(layout_, jvm_);
  walk(walker, code, 0, false, monotonic_now());
  jvm_.exit();
  EXPECT_EQ(walk(walker, code, 0, false, monotonic_now()), "app.Main.run call_stub C");
}

TEST_F(SmallJvm, AMethodThatWasReplacedHasTheNameOfItsTimeOrNone) {
  Methods methods(layout_, Target(jvm_));
  const u64 method = words({const_method("Tick", "run")});
  EXPECT_EQ(methods.find(method, monotonic_now())->name, "Tick.run");
  const u64 unclear = monotonic_now() + 1;
  jvm_.put(method, const_method("Tock", "run"));
  EXPECT_EQ(methods.find(method, unclear), nullptr);
  EXPECT_EQ(methods.find(method, monotonic_now())->name, "Tock.run");
}

TEST_F(SmallJvm, DamagedMemoryGivesShortWalks) {
  const u64 code = put_compiled("run", 1);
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
    Walker walker(layout_, jvm_);
    EXPECT_LT(walk(walker, code + random() % kCompiled.size(), 24, true, monotonic_now()).size(), 1000U);
  }
}

}  // namespace
}  // namespace rootward::hotspot
