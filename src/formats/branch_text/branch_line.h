// One line of what `perf script` prints for a branch when it shows the flags field.
#pragma once

#include "model/profile.h"

namespace rootward::branch_text {

struct Line {
  // The first five are those of calls::Branch.
  enum Kind : u8 { call, ret, jump, enter_kernel, leave_kernel, abort, error };

  Kind kind = jump;
  bool trace_begins = false;
  bool trace_ends = false;
  bool in_transaction = false;
  std::string_view comm;
  i32 pid = -1;
  i32 tid = -1;
  u32 cpu = kNoCpu;
  u64 time = 0;
  std::string_view from;  // "ADDRESS SYMBOL+OFFSET (MODULE)", like `to`. All but the address may be missing.
  std::string_view to;
};

std::optional<Line> parse_line(std::string_view text);

struct Location {
  u64 address = 0;
  std::string_view symbol;  // Empty if unknown, like module.
  std::optional<u64> offset;
  std::string_view module;
};

Location parse_location(std::string_view text);

}  // namespace rootward::branch_text
