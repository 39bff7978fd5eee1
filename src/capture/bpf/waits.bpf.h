// SPDX-License-Identifier: MIT OR GPL-2.0-only
// Time off the CPU: the stack as a thread leaves, when it is woken, and when it runs again.
#pragma once

#include "capture/bpf/hit.bpf.h"

#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)

struct task_struct___waits {
  unsigned int __state;
  int on_cpu;
};

struct bpf_iter__task {
  struct task_struct* task;
};

#pragma clang attribute pop

#define RW_EXITING 0x4  // PF_EXITING.

static __always_inline void rw_send_moment(__u32 type, __u32 global_tid) {
  struct rw_piece moment = {type, global_tid, bpf_ktime_get_ns()};
  if (bpf_ringbuf_output(&rw_ring, &moment, sizeof moment, BPF_RB_NO_WAKEUP)) rw_count(RW_LOST_ENDS);
}

SEC("tp_btf/sched_wakeup")
int on_wakeup(__u64* arguments) {
  const __u32 tid = ((const struct task_struct*)arguments[0])->pid;
  const __u8* state = rw_state_of(tid);
  if (state && (*state & RW_OFF_CPU)) rw_send_moment(RW_WAKE, tid);
  return 0;
}

static __noinline void rw_note_running(__u32 tid) {
  __u8* state = rw_state_of(tid);
  if (!state || !(*state & RW_OFF_CPU)) return;
  *state &= ~RW_OFF_CPU;
  rw_send_moment(RW_RUN, tid);
}

static __always_inline void rw_note_leaving(const struct task_struct* task, __u32 phase, void* context) {
  __u8* state = rw_current_state();
  if (!state || !rw_is_watched(*state) || task->pid == 0 || (task->flags & RW_EXITING)) return;
  if (!rw_is_in_scope() || !rw_has_room()) return;
  struct rw_capture* room = rw_borrow();
  if (!room) return;
  RW_BORROWED struct rw_capture* capture = rw_begin_hit(room);
  capture->sample.event = rw_origin_word(0, phase);
  rw_send_stack(capture, context);
  if (rw_submit(capture))
    *state |= RW_OFF_CPU;
  else
    rw_count_lost(1);
}

// The arguments: whether the thread is preempted, it, the next one, and its state.
SEC("tp_btf/sched_switch")
int on_switch(__u64* arguments) {
  const int could_run = (__u8)arguments[0] || !(__u32)arguments[3];
  rw_note_leaving((const struct task_struct*)arguments[1], could_run ? RW_YIELD : RW_SLEEP, arguments);
  rw_note_running(((const struct task_struct*)arguments[2])->pid);
  return 0;
}

// Run once at the start. The tracer reads the stacks of these threads itself, while they stand still.
SEC("iter/task")
int find_waiting(struct bpf_iter__task* context) {
  struct task_struct* task = context->task;
  if (!task || (task->flags & RW_EXITING)) return 0;
  const __u64 address = (__u64)BPF_CORE_READ(context, task);  // As a number, which global functions take.
  __u8* state = rw_state_of(task->pid);
  if (!state || (*state & RW_OFF_CPU)) return 0;
  if (!rw_is_watched(*state ? *state : rw_decide_watch(address)) || !rw_is_in_cgroup(address)) return 0;
  const struct task_struct___waits* waiting = (const struct task_struct___waits*)address;
  if (BPF_CORE_READ_BITFIELD_PROBED(waiting, on_cpu) || !rw_has_room()) return 0;

  struct rw_capture capture = {.sample = {.piece = {RW_SAMPLE, task->pid, bpf_ktime_get_ns()}, .weight = 1}};
  struct rw_sample* sample = &capture.sample;
  if (!*state) *state = rw_decide_watch(address);
  *state |= RW_OFF_CPU;
  const struct rw_origin origin = {.phase = BPF_CORE_READ(waiting, __state) ? RW_SLEEP : RW_YIELD,
                                   .is_found = 1};
  sample->event = __builtin_bit_cast(__u64, origin);
  sample->pid = rw_visible_pid(task);
  sample->tid = rw_visible_id((__u64)BPF_CORE_READ(task, thread_pid));
  sample->cpu = ~0U;
  if (task->mm && !(task->flags & RW_KERNEL_THREAD_FLAGS)) {
    sample->flags = RW_HAS_USER_SIDE;
    sample->tls_base = rw_tls_base(task);
    rw_set_registers(&capture, (void*)bpf_task_pt_regs(task));
  }
  struct rw_bytes* frames = rw_begin_bytes(&capture, RW_KERNEL, RW_MOST_KERNEL_FRAMES * sizeof(__u64));
  if (frames) {
    const long size = bpf_get_task_stack(task, frames + 1, RW_MOST_KERNEL_FRAMES * sizeof(__u64), 0);
    rw_end_bytes(&capture, frames, size > 0 ? size : 0);
  }
  rw_finish(&capture);
  // It may have begun to run before its byte was marked.
  if (BPF_CORE_READ_BITFIELD_PROBED(waiting, on_cpu)) rw_note_running(task->pid);
  return 0;
}
