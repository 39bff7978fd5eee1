// SPDX-License-Identifier: MIT OR GPL-2.0-only
// What stack capture needs to know about aarch64.
#pragma once

#include "bpf/kernel.bpf.h"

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
  bpf_probe_read_kernel(&flags, sizeof flags,
                        (__u64*)bpf_task_pt_regs(bpf_get_current_task_btf()) + RW_FLAGS);
  return flags & 0x10;
}

// The kernel has it from clone, and notes a thread's own change only when that leaves its CPU.
static __always_inline __u64 rw_tls_base(struct task_struct* task) { return task->thread.uw.tp_value; }

// Offsets in the kernel's struct rt_sigframe, and its least size.
#define RW_SIGNAL_FP 544
#define RW_SIGNAL_EXTENSIONS 592
#define RW_SIGNAL_FRAME 4688
#define RW_FIRST_EXTENSION 0x46508001

struct rw_signal_search {
  __u64 record;
  __u64 fp;
  __u64 interrupted_sp;
};

// The kernel puts a frame record at the top of a signal stack, and below it a
// frame that holds the same registers. Scalable vectors make that frame larger.
static long rw_try_signal_frame(__u32 index, struct rw_signal_search* search) {
  const __u64 frame = search->record - RW_SIGNAL_FRAME - (__u64)index * 16;
  __u64 word = 0;
  bpf_probe_read_user(&word, sizeof(__u32), (void*)(frame + RW_SIGNAL_EXTENSIONS));
  if (word != RW_FIRST_EXTENSION) return 0;
  // Not the link register, which Go's handler rewrites in order to preempt.
  bpf_probe_read_user(&word, sizeof word, (void*)(frame + RW_SIGNAL_FP));
  if (word != search->fp) return 0;
  bpf_probe_read_user(&search->interrupted_sp, sizeof(__u64), (void*)(frame + RW_SIGNAL_FP + 16));
  return 1;
}

// The stack pointer of the code that a handler on the signal stack ending at `top` interrupted, or 0.
static __always_inline __u64 rw_interrupted_sp(__u64 top) {
  struct rw_signal_search search = {(top - 16) & ~15ULL, 0, 0};
  bpf_probe_read_user(&search.fp, sizeof search.fp, (void*)search.record);
  bpf_loop(1024, rw_try_signal_frame, &search, 0);
  return search.interrupted_sp;
}
