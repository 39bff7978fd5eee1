// SPDX-License-Identifier: MIT OR GPL-2.0-only
// What stack capture needs to know about x86-64.
#pragma once

#include "bpf/portable.bpf.h"

// Words of struct pt_regs, whose layout is a part of the kernel's ABI.
enum {
  RW_R15,
  RW_R14,
  RW_R13,
  RW_R12,
  RW_FP,
  RW_RBX,
  RW_R11,
  RW_R10,
  RW_R9,
  RW_R8,
  RW_RAX,
  RW_RCX,
  RW_RDX,
  RW_RSI,
  RW_RDI,
  RW_SYSCALL_NUMBER,
  RW_PC,
  RW_CS,
  RW_FLAGS,
  RW_SP,
  RW_SS,
  RW_PT_REGS_WORDS
};

#define RW_RESULT RW_RAX
#define RW_RED_ZONE 128
#define RW_CALL_PUSHES 8

#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)

struct thread_info {
  __u32 status;
};

struct task_struct___syscalls {
  struct thread_info thread_info;
};

#pragma clang attribute pop

// TS_COMPAT: the call came through the 32-bit entry, whose numbers mean other calls.
static __always_inline int rw_is_32_bit_call(void) {
  return rw_field((struct task_struct___syscalls*)rw_current_task(), thread_info.status) & 2;
}

static __always_inline __u64 rw_tls_base(struct task_struct* task) { return rw_field(task, thread.fsbase); }

// The kernel puts the floating-point state, of a size that varies, at the top
// of a signal stack, and right below it a ucontext that points to it.
static __always_inline __u64 rw_try_signal_frame(__u32 index, __u64 top) {
  const __u64 fp_state = (top & ~63ULL) - 512 - (__u64)index * 64;
  const __u64 context = fp_state - 448;
  __u64 word = 0;
  bpf_probe_read_user(&word, sizeof word, (void*)(context + 224));
  if (word != fp_state) return 0;
  bpf_probe_read_user(&word, sizeof word, (void*)(context + 160));
  return word;
}

// The stack pointer of the code that a handler interrupted, or 0, from where its signal stack ends.
RW_DEFINE_LOOP(rw_interrupted_sp, rw_try_signal_frame, 256)
