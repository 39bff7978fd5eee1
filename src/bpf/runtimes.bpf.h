// SPDX-License-Identifier: MIT OR GPL-2.0-only
// Finds the current process's plans, and calls the runtimes that they are for.
//
// Each runtimes/NAME/capture.bpf.h defines the constant rw_NAME_tag and two hooks, which take the
// capture, the plan and the stack pointer:
//   rw_NAME_stack_end  gives the end of the runtime's stack that holds the pointer, or 0.
//   rw_NAME_collect    adds memory and a payload to the sample.
#pragma once

#include "bpf/payload.bpf.h"
// The build writes this. It includes those files, and defines RW_BPF_RUNTIMES.
#include "runtime_list.bpf.h"

#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)

// libbpf ignores a name's end from three underscores on.
struct inode___program {
  unsigned long i_ino;
  long long i_size;
};

struct file___program {
  struct inode___program* f_inode;
};

struct mm_struct___program {
  struct file___program* exe_file;
};

#pragma clang attribute pop

// The plans that every process of an executable starts with, before the recorder has seen it.
struct {
  __uint(type, BPF_MAP_TYPE_LRU_HASH);
  __uint(max_entries, 1024);
  __type(key, struct rw_program);
  __type(value, struct rw_plans);
} rw_programs SEC(".maps");

static __always_inline const struct rw_plans* rw_program_plans(void) {
  const struct mm_struct___program* memory = (void*)rw_field(rw_current_task(), mm);
  if (!memory) return 0;
  const struct file___program* file = rw_field(memory, exe_file);
  if (!file) return 0;
  const struct inode___program* inode = rw_field(file, f_inode);
  if (!inode) return 0;
  const struct rw_program program = {rw_field(inode, i_ino), rw_field(inode, i_size)};
  return bpf_map_lookup_elem(&rw_programs, &program);
}

static __always_inline const struct rw_plan* rw_plan_among(const struct rw_plans* plans, __u32 tag,
                                                           __u32 pid) {
  if (!plans) return 0;
  for (int slot = 0; slot < RW_MOST_PLANS; slot++) {
    const struct rw_plan* plan = &plans->slots[slot];
    if (plan->tag == tag) return plan->pid == 0 || plan->pid == pid ? plan : 0;
  }
  return 0;
}

// A process's own plan goes before its program's. `process` may be null.
static __always_inline const struct rw_plan* rw_plan_of(const struct rw_capture* capture,
                                                        const struct rw_process* process, __u32 tag,
                                                        const struct rw_plans* program) {
  const struct rw_plan* own = rw_plan_among((const struct rw_plans*)process, tag, capture->sample.pid);
  return own ? own : rw_plan_among(program, tag, capture->sample.pid);
}

// 0 if `sp` is on no runtime's stack.
static __always_inline __u64 rw_ask_stack_end(struct rw_capture* capture, const struct rw_process* process,
                                              __u64 sp) {
  const struct rw_plans* program = rw_program_plans();
  const struct rw_plan* plan;
  __u64 end = 0;
#define RW_ASK_STACK_END(name)                                                 \
  if (!end && (plan = rw_plan_of(capture, process, rw_##name##_tag, program))) \
    end = rw_##name##_stack_end(capture, plan, sp);
  RW_BPF_RUNTIMES(RW_ASK_STACK_END)
  return end;
}

// Inline, since the hooks use all the call depth that BPF allows.
static __always_inline void rw_collect_runtimes(struct rw_capture* capture, const struct rw_process* process,
                                                __u64 sp) {
  const struct rw_plans* program = rw_program_plans();
  const struct rw_plan* plan;
#define RW_COLLECT(name) \
  if ((plan = rw_plan_of(capture, process, rw_##name##_tag, program))) rw_##name##_collect(capture, plan, sp);
  RW_BPF_RUNTIMES(RW_COLLECT)
}
