// SPDX-License-Identifier: MIT OR GPL-2.0-only
// Where a BPF program finds an argument.
#pragma once

#include "bpf/wire.h"

// What to copy from where an argument points.
enum rw_fetch {
  RW_FETCH_NOTHING,
  RW_FETCH_STRING,
  RW_FETCH_KERNEL_STRING,
  RW_FETCH_STRINGS,    // A null-terminated array of them.
  RW_FETCH_BYTES,      // As many as the next argument says.
  RW_FETCH_TWO_WORDS,  // Such as a timespec.
  RW_FETCH_RESULT,     // After the call, as many bytes as its result says.
  RW_FETCH_WORD_AFTER,
};

#define RW_NO_REGISTER RW_REGISTER_WORDS

// base + (index << scale) + displacement, or the `memory_size` bytes there.
struct rw_operand {
  __s64 displacement;
  __u8 base;
  __u8 index;
  __u8 scale;
  __u8 memory_size;
  __u32 fetch;
};
