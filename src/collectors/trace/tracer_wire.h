// SPDX-License-Identifier: MIT OR GPL-2.0-only
// What tracer.bpf.c and the tracer say to each other, beyond wire.h.
//
// Every hit is a sample, with or without a stack. Its `event` is an rw_origin,
// its `value` is a call's result, and its details hold the arguments.
#pragma once

#include "bpf/operand.h"

enum rw_phase {
  RW_HIT,            // Of a tracepoint or a probe.
  RW_ENTRY,          // Of a call. The RW_EXIT of the same thread ends it.
  RW_LAUNCH,         // The same, for the exec that starts the command. Only a successful one has an exit.
  RW_EXEC,           // In the middle of a successful exec. The value is the thread's global id before it.
  RW_EXIT,           // Has the result, and the text that could not be read at the entry.
  RW_WHOLE_CALL,     // At the end of a call whose entry was not sent.
  RW_BEFORE_RETURN,  // Only in a cookie: an exit that is probed at its return instruction.
};

// Also the cookie of a probe.
struct rw_origin {
  __u32 site : 24;
  __u32 phase : 8;
  __u32 pid;  // In a cookie: the process that the probe is for, or 0.
};

#define RW_MOST_ARGUMENTS 12
#define RW_MOST_TEXT 4096
#define RW_MOST_BYTES 128
#define RW_MOST_STRINGS 32
#define RW_MOST_RECORD 8192

// Sites below this are the system calls, by number.
#define RW_SYSCALLS 1024

struct rw_site {
  __u8 is_traced;
  __u8 with_stack;
  __u8 sends_entry;  // For a system call. If not, it is sent only at its end, and only if it passes the
                     // filters.
  __u8 operand_count;
  // A tracepoint's record: its fixed size, and the word that tells where its last dynamic field ends.
  __u16 record_size;
  __u16 last_field;
  __u16 last_field_base;
  struct rw_operand operands[RW_MOST_ARGUMENTS];
};

// Each detail starts with this. Slots below RW_MOST_ARGUMENTS hold what that argument points to.
enum { RW_ARGUMENTS_SLOT = RW_MOST_ARGUMENTS, RW_RECORD_SLOT };

struct rw_detail {
  __u32 slot;
  __u32 size;  // 0 if it could not be read.
};

struct rw_arguments {
  __u64 start;     // Of a whole call; 0 if it was not seen.
  __u64 function;  // The address that a return probe's call entered at.
  __u64 words[RW_MOST_ARGUMENTS];
};

enum rw_counter { RW_32_BIT_CALLS, RW_LATE_CHILDREN, RW_COUNTERS };

struct rw_tracer_config {
  __u64 with_stacks;
  __u64 with_stacks_at_exits;
  __u64 least_duration;
  __u64 only_failed;
  __u64 holds_children;
};

// A new process, which needs uprobes of its own.
struct rw_birth {
  __u32 pid;
  __u32 is_held;
};
