// The kinds of frame that a format can hold without their names: as a number, or by a convention of its own.
#pragma once

#include "model/frame_kind.h"

namespace rootward::stored_kinds {

constexpr FrameKind kJava{"java", FrameKind::managed};
constexpr FrameKind kPython{"python", FrameKind::managed};
constexpr FrameKind kJavaScript{"javascript", FrameKind::managed};
constexpr FrameKind kGo{"go", FrameKind::compiled};

// The numbers in recordings of format 1 and in the perf.data files that we write. A new runtime adds none.
constexpr std::array kByNumber{FrameKind::native, FrameKind::kernel, kJava, kPython, kJavaScript, kGo,
                               FrameKind::jit};

// A kind that has no number gets that of JIT code if it is managed, and otherwise that of native code.
constexpr std::size_t number_of(const FrameKind& kind) {
  const std::size_t number = std::ranges::find(kByNumber, kind) - kByNumber.begin();
  if (number < kByNumber.size()) return number;
  return is_managed(kind) ? kByNumber.size() - 1 : 0;
}

}  // namespace rootward::stored_kinds
