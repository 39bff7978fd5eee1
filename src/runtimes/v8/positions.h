// V8's tables that lead from a place in code to a place in the source.
#pragma once

#include <optional>
#include <vector>

#include "runtimes/v8/layout.h"

namespace rootward::v8 {

struct SourcePosition {
  SourcePosition() = default;
  explicit SourcePosition(u64 packed)
      : offset(static_cast<i32>(packed >> 1 & 0x3fffffff) - 1),
        inlining(static_cast<i32>(packed >> 31 & 0xffff) - 1) {}

  i32 offset = -1;    // In the script's characters; negative if unknown.
  i32 inlining = -1;  // Which inlined call it lies in; negative for none.
};

// Stands for a function's entry, before its first bytecode.
constexpr i64 kEntryOffset = -1;

// That of the last entry at or before `code_offset`.
SourcePosition position_at(const Layout& layout, std::string_view table, i64 code_offset);

// The offset of the bytecode from which the baseline compiler made the instruction at `code_offset`.
std::optional<i64> baseline_bytecode_at(const Layout& layout, std::string_view table,
                                        std::string_view bytecodes, u64 code_offset);

}  // namespace rootward::v8
