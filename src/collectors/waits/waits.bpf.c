// SPDX-License-Identifier: MIT OR GPL-2.0-only
// Time off the CPU: the stack as a thread leaves, when it is woken, and when it runs again.
#include "bpf/copy_cost.bpf.h"
#include "bpf/pairs.bpf.h"
#include "bpf/watch.bpf.h"
#include "collectors/waits/waits_wire.h"

char LICENSE[] SEC("license") = "Dual MIT/GPL";

const volatile struct rw_waits_config rw_waits_config SEC(".rodata.own");

#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)

struct task_struct___waits {
  unsigned int __state;
  int on_cpu;
};

// Before Linux 5.14.
struct task_struct___older_state {
  long state;
};

struct bpf_iter__task {
  struct task_struct* task;
};

#pragma clang attribute pop

// `task` is one of the program's arguments.
static __always_inline int rw_is_runnable(const struct task_struct* task) {
  const struct task_struct___waits* waiting = (const void*)task;
  if (bpf_core_field_exists(waiting->__state)) return !waiting->__state;
  return !((const struct task_struct___older_state*)task)->state;
}

static __always_inline void rw_send_moment(__u32 type, __u32 global_tid) {
  struct rw_piece moment = {type, global_tid, bpf_ktime_get_ns()};
  if (bpf_ringbuf_output(rw_ring(), &moment, sizeof moment, BPF_RB_NO_WAKEUP)) rw_count_lost_end();
}

SEC("tp_btf/sched_wakeup")
int on_wakeup(__u64* arguments) {
  const __u32 tid = ((const struct task_struct*)arguments[0])->pid;
  const __u8* state = rw_state_of(tid);
  if (state && (*state & RW_OFF_CPU)) rw_send_moment(RW_WAKE, tid);
  return 0;
}

__noinline int rw_note_running(__u32 tid) {
  __u8* state = rw_state_of(tid);
  if (!state || !(*state & RW_OFF_CPU)) return 0;
  *state &= ~RW_OFF_CPU;
  rw_send_moment(RW_RUN, tid);
  return 0;
}

// How often threads with deep stacks have lately left this CPU.
struct rw_wait_pace {
  __u64 last_time;
  __u64 mean_interval;
};

struct {
  __uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
  __uint(max_entries, 1);
  __type(key, __u32);
  __type(value, struct rw_wait_pace);
} rw_wait_paces SEC(".maps");

// Nanoseconds. A smaller copy costs less than the rest of recording a wait.
#define RW_SLIGHT_COST 1500

// One in how many stacks of this cost the CPU can afford to copy. Two threads that wake each other feel the
// copies of both their CPUs, so each CPU gets half of the share.
__noinline int rw_wait_thinning(__u64 cost, __u64 now) {
  const __u32 zero = 0;
  struct rw_wait_pace* pace = bpf_map_lookup_elem(&rw_wait_paces, &zero);
  if (!pace || !rw_waits_config.copy_share || cost < RW_SLIGHT_COST) return 1;
  const __u64 affordable_interval = cost * 200 / rw_waits_config.copy_share;
  // A long pause pays for a short burst and no more.
  const __u64 longest = 4 * affordable_interval;
  const __u64 interval = now - pace->last_time < longest ? now - pace->last_time : longest;
  pace->mean_interval = pace->last_time ? (7 * pace->mean_interval + interval) / 8 : longest;
  pace->last_time = now;
  return affordable_interval / (pace->mean_interval + 1) + 1;
}

static __always_inline void rw_send_wait(struct rw_capture* capture, void* context) {
  struct rw_stack stack;
  rw_find_stack(capture, &stack);
  rw_send_kernel_frames(capture, context);
  struct rw_thread* thread = rw_thread_of(capture);
  if (!thread) return;
  const __u32 thinning = rw_wait_thinning(rw_copy_cost(&stack, thread), capture->sample.piece.time);
  capture->sample.value = thinning;
  if (thinning > 1 && bpf_get_prandom_u32() % thinning != 0) {
    capture->sample.flags |= RW_NOT_COPIED;
    capture->sample.stack_end = stack.signal_end ? stack.signal_end : stack.end;
    return;
  }
  rw_send_user_side(capture, &stack);
  thread->runtime_cost = capture->runtime_cost;
}

static __always_inline void rw_note_leaving(const struct task_struct* task, int is_preempted, void* context) {
  __u8* state = rw_state_since_exec();
  if (!state || !rw_is_watched(*state) || task->pid == 0 || (task->flags & RW_EXITING)) return;
  if (!rw_is_in_scope() || !rw_has_room()) return;
  struct rw_capture* room = rw_borrow();
  if (!room) return;
  RW_BORROWED struct rw_capture* capture = rw_begin_hit(room);
  capture->sample.event = is_preempted || rw_is_runnable(task) ? RW_COULD_RUN : 0;
  rw_send_wait(capture, context);
  if (rw_submit(capture))
    *state |= RW_OFF_CPU;
  else
    rw_count_lost(1);
  struct rw_wait_copy* copy = rw_last_wait_copy();
  if (copy) *copy = (struct rw_wait_copy){capture->sample.piece.time, bpf_ktime_get_ns()};
}

// The arguments: whether the thread is preempted, it, and the next one.
SEC("tp_btf/sched_switch")
int on_switch(__u64* arguments) {
  rw_note_leaving((const struct task_struct*)arguments[1], (__u8)arguments[0], arguments);
  rw_note_running(((const struct task_struct*)arguments[2])->pid);
  return 0;
}

SEC("raw_tp/task_newtask")
int on_new_task(__u64* arguments) {
  rw_state_since_exec();
  rw_note_new_task((const struct task_struct*)arguments[0], 0, 0);
  return 0;
}

// Run once at the start. The recorder reads the stacks of these threads itself, while they stand still.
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
  sample->event = RW_FOUND | (rw_is_runnable(task) ? RW_COULD_RUN : 0);
  sample->pid = rw_visible_pid(task);
  sample->tid = rw_visible_id((__u64)BPF_CORE_READ(task, thread_pid));
  sample->cpu = ~0U;
  if (task->mm && !(task->flags & RW_KERNEL_THREAD_FLAGS)) {
    sample->flags = RW_HAS_USER_SIDE;
    sample->tls_base = rw_tls_base(task);
    rw_set_registers(&capture, rw_user_registers(task));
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
