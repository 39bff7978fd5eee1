// A JVM with one heap of code, in a layout of our own.
#pragma once

#include <gtest/gtest.h>

#include "hotspot/fake_jvm.h"
#include "runtimes/hotspot/walker.h"

namespace rootward::hotspot {

class SmallJvm : public testing::Test {
 protected:
  static constexpr u64 kData = 0x10000;
  static constexpr u64 kHeap = 0x100000;
  static constexpr u64 kSegmentMap = kData + 0x800;
  static constexpr u64 kStack = 0x700000;
  static constexpr u64 kBlobSize = 0x400;
  static constexpr u64 kCodeOffset = 0x100;
  static constexpr u64 kRegionSize = 0x8000;

  // `call_stub` starts with a call of `call_length` bytes.
  SmallJvm(const std::string& call_stub, u64 call_length) {
    layout_.version = 17;
    layout_.statics = {kData, kData + 8, kData + 16, 0};
    layout_.heap_array = {0, 8};
    layout_.heap = {0, 16, 32, 0, 8, 0, 8};
    layout_.blob = {0, 8, 12, 16, {24, 8}, {32, 8}};
    layout_.nmethod = {128, 40, 48, 80, {52, 4}, {56, 4}, {64, 8}, {72, 8}};
    layout_.debug = {{{}, {84, 4}, {100, 4}}, {{}, {88, 8}, {84, 4}}, {{}, {96, 4}, {88, 8}}};
    layout_.pc_desc = {8, 0, 4};
    layout_.const_method = {32, 0, 8, 12, 14, 16, 18, 1};
    layout_.pool = {16, 0};
    layout_.source_file = {8, false};
    layout_.symbol = {0, 2};
    jvm_.map(kData, std::string(kRegionSize, '\0'));
    jvm_.map(kHeap, std::string(kRegionSize, '\0'));
    const u64 heap = words({kHeap, kHeap + kRegionSize, kSegmentMap, 0, 10});
    jvm_.put(kData, words({1, words({heap})}));
    jvm_.put(kData + 8, put_blob(0, "StubRoutines", call_stub) + call_length);
  }

  u64 allocate(std::string_view bytes) {
    jvm_.put_bytes(free_, bytes);
    return std::exchange(free_, (free_ + bytes.size() + 15) / 8 * 8);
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

  u64 put_compiled(const std::string& name, u32 compile_id, const std::string& bytes) {
    const u64 code = put_blob(1, "nmethod", bytes);
    const u64 blob = code - kCodeOffset;
    jvm_.put<u32>(blob + 12, 4);
    jvm_.put(blob + 40, words({const_method("app/Main", name)}));
    jvm_.put(blob + 48, compile_id);
    jvm_.put<u32>(blob + 52, kCodeOffset + bytes.size());
    return code;
  }

  // The frames' names, and then "C" if the walk came out at 0xc0de.
  std::string spell_walk(Walker& walker, Cursor cursor, std::span<const u64> stack, u64 time) {
    const Segment segment{kStack, {reinterpret_cast<const u8*>(stack.data()), stack.size_bytes()}};
    walker.begin({.segments = {&segment, 1}});
    std::vector<FrameId> frames;
    const Step step = walker.walk(cursor, Memory({&segment, 1}), time, frames);
    std::string text;
    for (const FrameId frame : frames) text += jvm_.frames[frame].lines[0].function + ' ';
    return text + (step.kind == Step::moved && cursor.registers.pc == 0xc0de ? "C" : "lost");
  }

  FakeJvm jvm_;
  Layout layout_;
  u64 free_ = kData + 0x1000;
};

}  // namespace rootward::hotspot
