// What a branch trace tells about one thread.
#pragma once

#include "model/stack_table.h"

namespace rootward::calls {

constexpr bool is_kernel_address(u64 address) { return address >> 63 != 0; }

// An instruction, and the function that it belongs to.
struct CodePosition {
  u64 address = 0;
  FrameId function = 0;       // The same for every place in the function.
  bool is_start = false;      // The function's first instruction.
  bool is_outermost = false;  // A program's entry point.
  bool is_vague = false;      // The function's bounds are unknown, so a jump out of it cannot be told.
};

struct Branch {
  enum Kind : u8 {
    call,
    ret,
    jump,
    enter_kernel,  // A system call, an interrupt or an exception.
    leave_kernel,
  };

  Kind kind = jump;
  u64 time = 0;
  CodePosition from;
  CodePosition to;

  // Where a call or an entry to the kernel is to come back to. A source that does not know
  // the instruction's length gives the lowest address possible, and how far above it may lie.
  u64 return_address = 0;
  u8 return_slack = 0;
};

}  // namespace rootward::calls
