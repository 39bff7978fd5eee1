// SPDX-License-Identifier: MIT OR GPL-2.0-only
// What stack capture needs to know about aarch64.
#pragma once

#include "bpf/portable.bpf.h"

// Words of struct pt_regs, which start with x0 to x30. Those up to the flags are a part of the kernel's ABI.
enum {
  RW_RESULT,
  RW_FP = 29,
  RW_LR,
  RW_SP,
  RW_PC,
  RW_FLAGS,
  RW_PT_REGS_WORDS,
  RW_FIRST_SYSCALL_ARGUMENT = RW_PT_REGS_WORDS,  // The result replaces it in x0.
  RW_SYSCALL_NUMBER,
};

#define RW_RED_ZONE 0
#define RW_CALL_PUSHES 0

// PSR_MODE32_BIT: the numbers of a 32-bit program mean other calls.
static __always_inline int rw_is_32_bit_call(void) {
  __u64 flags = 0;
  bpf_probe_read_kernel(&flags, sizeof flags, (__u64*)rw_user_registers(rw_current_task()) + RW_FLAGS);
  return flags & 0x10;
}

// The kernel has it from clone, and notes a thread's own change only when that leaves its CPU.
static __always_inline __u64 rw_tls_base(struct task_struct* task) {
  return rw_field(task, thread.uw.tp_value);
}

// Offsets in the kernel's struct rt_sigframe, and its least size.
#define RW_SIGNAL_FP 544
#define RW_SIGNAL_EXTENSIONS 592
#define RW_SIGNAL_FRAME 4688
#define RW_FIRST_EXTENSION 0x46508001

// The kernel puts a frame record at the top of a signal stack, and below it a
// frame that holds the same registers. Scalable vectors make that frame larger.
static __always_inline __u64 rw_try_signal_frame(__u32 index, __u64 top) {
  const __u64 record = (top - 16) & ~15ULL;
  const __u64 frame = record - RW_SIGNAL_FRAME - (__u64)index * 16;
  __u64 word = 0, fp;
  bpf_probe_read_user(&word, sizeof(__u32), (void*)(frame + RW_SIGNAL_EXTENSIONS));
  if (word != RW_FIRST_EXTENSION) return 0;
  // Not the link register, which Go's handler rewrites in order to preempt.
  bpf_probe_read_user(&fp, sizeof fp, (void*)record);
  bpf_probe_read_user(&word, sizeof word, (void*)(frame + RW_SIGNAL_FP));
  if (word != fp) return 0;
  bpf_probe_read_user(&word, sizeof word, (void*)(frame + RW_SIGNAL_FP + 16));
  return word;
}

// The stack pointer of the code that a handler interrupted, or 0, from where its signal stack ends.
RW_DEFINE_LOOP(rw_interrupted_sp, rw_try_signal_frame, 1024)
