// SPDX-License-Identifier: MIT OR GPL-2.0-only
// What calls.bpf.c and the recorder say to each other.
#pragma once

#include "bpf/wire.h"

enum rw_call_record_type {
  RW_CALL_HIT = RW_FIRST_OWN_TYPE,
  RW_CALL_PAUSE,  // The process has been stopped, so that new code can get its probes before it runs.
};

struct rw_call_record {
  __u32 type;
  __u32 probe;
  __u32 pid;
  __u32 tid;
  __u32 cpu;
  __u32 losses;  // Of all threads, so far.
  __u64 time;
  __u64 address;
  __u64 stack_pointer;
  __u64 value;
};

#define RW_PAUSING_PROBE ((1U << 19) - 1)
#define RW_NO_BASE 63
#define RW_NO_INDEX 15

// A probe's cookie: its number, and how to compute its value from the words of struct pt_regs.
union rw_call_cookie {
  __u64 bits;
  struct {
    __u32 probe : 19;
    __u32 base : 6;
    __u32 index : 4;
    __u32 scale : 2;
    __u32 is_memory : 1;
    __s32 displacement;
  } fields;
};

struct rw_calls_config {
  __u64 recorder_pid;
};
