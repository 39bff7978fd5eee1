// SPDX-License-Identifier: MIT OR GPL-2.0-only
// Each program is compiled twice: for the BPF of Linux 5.19, and with RW_BASELINE for that of 5.10. Code that
// uses these names, and no helper newer than 5.10, works in both.
#pragma once

#include "bpf/kernel.bpf.h"

// The verifier checks a global function once, and an inline one at each call. A function that takes only
// numbers is made global by __noinline. One that takes pointers is marked with this instead.
//
// No function may be static and not inline. Across a call of one, the verifier of Linux 5.10 can forget that
// a caller's value matters, and then silently removes a branch that is taken.
#ifdef RW_BASELINE
#define RW_TAKES_POINTERS static __always_inline
#else
#define RW_TAKES_POINTERS __noinline
#endif

// For other atomic operations, and those that give the old value, newer compilers emit instructions of 5.12.
#define rw_atomic_add(to, amount) ((void)__atomic_fetch_add(to, amount, __ATOMIC_RELAXED))

// RW_DEFINE_LOOP(name, step, count) defines `__u64 name(__u64 argument)`, which calls the inline function
// `__u64 step(__u32 index, __u64 argument)` with each index below `count`. It stops at the first result other
// than 0, and returns it. `count` is at most 2^21, and made of constants and the loader's settings, which the
// verifier knows. What else the steps share must be in a map.
#define RW_DEFINE_LOOP(name, step, count)                                             \
  __noinline __u64 name##_step(__u32 index, __u64 argument) {                         \
    /* The compiler would not pass an unused argument, which the verifier demands. */ \
    asm volatile("" : : "r"(index), "r"(argument));                                   \
    return step(index, argument);                                                     \
  }                                                                                   \
  RW_REPEAT(name, name##_step, count)

#ifdef RW_BASELINE
// The verifier follows every turn of a plain loop, but only the sum of the turns of two loops that are in
// different global functions.
#define RW_ROUND 512

#define RW_REPEAT(name, step, count)                                                                     \
  __noinline __u64 name##_round(__u64 first, __u64 argument) {                                           \
    const __u64 left = (count)-first;                                                                    \
    _Pragma("nounroll") for (__u64 turn = 0; turn < RW_ROUND && turn < (count) && turn < left; turn++) { \
      const __u64 result = step(first + turn, argument);                                                 \
      if (result) return result;                                                                         \
    }                                                                                                    \
    return 0;                                                                                            \
  }                                                                                                      \
  __noinline __u64 name(__u64 argument) {                                                                \
    _Pragma("nounroll") for (__u64 first = 0; first < (count); first += RW_ROUND) {                      \
      const __u64 result = name##_round(first, argument);                                                \
      if (result) return result;                                                                         \
    }                                                                                                    \
    return 0;                                                                                            \
  }
#else
struct rw_loop {
  __u64 argument;
  __u64 result;
};

#define RW_REPEAT(name, step, count)                           \
  static long name##_turn(__u32 index, struct rw_loop* loop) { \
    const __u64 result = step(index, loop->argument);          \
    if (!result) return 0;                                     \
    loop->result = result;                                     \
    return 1;                                                  \
  }                                                            \
  static __always_inline __u64 name(__u64 argument) {          \
    struct rw_loop loop = {argument, 0};                       \
    bpf_loop(count, name##_turn, &loop, 0);                    \
    return loop.result;                                        \
  }
#endif

// rw_field() reads a field of the current task, or of what it points to. rw_user_registers() gives the
// kernel's address of the registers that a task had in user space.
#ifdef RW_BASELINE
#define rw_current_task() ((struct task_struct*)bpf_get_current_task())
#define rw_field(pointer, field) BPF_CORE_READ(pointer, field)

#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)

struct vm_struct {
  unsigned long size;  // With a guard page, which is not among nr_pages.
  unsigned int nr_pages;
};

struct task_struct___stack {
  void* stack;
  struct vm_struct* stack_vm_area;
  unsigned int kasan_depth;
};

struct pt_regs___size {};

#pragma clang attribute pop

// They lie at the top of its kernel stack.
static __always_inline void* rw_user_registers(struct task_struct* task) {
  const struct task_struct___stack* owner = (const void*)task;
  __u64 size = bpf_core_field_exists(owner->kasan_depth) ? 32 << 10 : 16 << 10;
  if (bpf_core_field_exists(owner->stack_vm_area)) {
    const struct vm_struct* area = BPF_CORE_READ(owner, stack_vm_area);
    size = BPF_CORE_READ(area, size);
    size -= size / (BPF_CORE_READ(area, nr_pages) + 1);
  }
  return BPF_CORE_READ(owner, stack) + size - bpf_core_type_size(struct pt_regs___size);
}
#else
#define rw_current_task() bpf_get_current_task_btf()
#define rw_field(pointer, field) ((pointer)->field)
#define rw_user_registers(task) ((void*)bpf_task_pt_regs(task))
#endif
