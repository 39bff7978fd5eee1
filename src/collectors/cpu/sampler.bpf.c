// SPDX-License-Identifier: MIT OR GPL-2.0-only
// Runs at each overflow of a sampled perf event.
#include "bpf/copy_cost.bpf.h"
#include "bpf/watch.bpf.h"

char LICENSE[] SEC("license") = "Dual MIT/GPL";

const volatile struct rw_sampler_config rw_sampler_config SEC(".rodata.own");

// The context as the program may read it, and what it really is.
struct bpf_perf_event_data {
  __u64 registers[RW_PT_REGS_WORDS];
  __u64 sample_period;
};

#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)

struct hrtimer {
  __s64 _softexpires;
};

struct hw_perf_event {
  struct hrtimer hrtimer;
};

struct perf_event {
  __u64 id;
  struct perf_event* parent;
  struct hw_perf_event hw;
};

struct bpf_perf_event_data_kern {
  struct perf_event* event;
};

struct perf_event_context;

struct task_struct___one_context {
  struct perf_event_context* perf_event_ctxp;
};

// Before Linux 6.2. The second is that of software events.
struct task_struct___two_contexts {
  struct perf_event_context* perf_event_ctxp[2];
};

#pragma clang attribute pop

static __always_inline const struct perf_event* event_of(struct bpf_perf_event_data* context) {
  return BPF_CORE_READ((struct bpf_perf_event_data_kern*)context, event);
}

static __always_inline void send_tick(__u32 type) {
  struct rw_piece tick = {type, 0, bpf_ktime_get_ns()};
  bpf_ringbuf_output(rw_ring(), &tick, sizeof tick, BPF_RB_NO_WAKEUP);
}

// 1 until the ring is half full, and then ever more, so that a reader that is behind loses no stretch of
// time.
static __always_inline __u64 shedding_factor(void) {
  const __u64 half = rw_config.ring_bytes / 2;
  const __u64 used = bpf_ringbuf_query(rw_ring(), BPF_RB_AVAIL_DATA);
  if (used < half) return 1;
  if (used >= rw_config.ring_bytes - half / 8) return 64;
  const __u64 ratio = (half << 4) / (rw_config.ring_bytes - used);
  return 1 + (ratio * ratio >> 8);
}

#define FULL_CREDIT (1U << 24)

// Takes one in `weight` of the ticks at which copying would pass its budget or the ring is filling up.
// Each stack is sampled in inverse proportion to its weight, so totals stay right.
static __always_inline int is_skipped(struct rw_capture* capture, const struct rw_stack* stack,
                                      struct rw_thread* thread) {
  const __u64 budget = rw_sampler_config.copy_budget;
  const __u64 shedding = shedding_factor();
  const __u32 weight = (budget ? rw_copy_cost(stack, thread) / budget + 1 : 1) * shedding;
  if (weight <= 1) return 0;
  capture->sample.weight = weight;
  if (shedding > 1) capture->sample.flags |= RW_SHED;
  // A thread that began with no credit would have to outlive `weight` ticks to be seen at all.
  if (thread->credited_tid != capture->sample.piece.global_tid) {
    thread->credited_tid = capture->sample.piece.global_tid;
    thread->credit = bpf_get_prandom_u32() % FULL_CREDIT;
  }
  thread->credit += (FULL_CREDIT + weight - 1) / weight;
  if (thread->credit < FULL_CREDIT) return 1;
  thread->credit -= FULL_CREDIT;
  return 0;
}

// A deep copy can outlast a period. The ticks of its own timer that fall due meanwhile never come, and of
// those of the clock's other timer only one does.
static __always_inline __u32 outlasted_ticks(const struct rw_sample* sample) {
  const __u64 mean = rw_sampler_config.clock_period, own = sample->value;
  if (!mean || own < mean) return 0;
  const __u64 elapsed = bpf_ktime_get_ns() - sample->piece.time;
  const __u64 others = (elapsed * (own - mean) / own + bpf_get_prandom_u32() % mean) / mean;
  return elapsed / own + (others ? others - 1 : 0);
}

// Where every tick is taken, each timer can count those that it will leave out. That includes the pause which
// the kernel makes once timers have kept it busy for too long.
static __always_inline __u32 overdue_ticks(const struct perf_event* event, const struct rw_sample* sample) {
  const __u64 mean = rw_sampler_config.clock_period, own = sample->value;
  const __u64 due = BPF_CORE_READ(event, hw.hrtimer._softexpires);
  if (!mean || own < mean || !due || due > sample->piece.time) return 0;
  return (bpf_ktime_get_ns() - due) / own;
}

static __always_inline void take_sample(struct bpf_perf_event_data* context, struct rw_capture* capture) {
  struct rw_stack stack;
  rw_begin(capture);
  rw_find_stack(capture, &stack);
  struct rw_thread* thread = rw_thread_of(capture);
  if (!thread || is_skipped(capture, &stack, thread)) return;

  // A thread's inherited event has an id of its own, which the recorder never learns.
  const struct perf_event* event = event_of(context);
  const struct perf_event* parent = BPF_CORE_READ(event, parent);
  if (parent) event = parent;
  capture->sample.event = BPF_CORE_READ(event, id);
  capture->sample.value = context->sample_period;
  capture->sample.event_pc = context->registers[RW_PC];
  if ((__s64)capture->sample.event_pc < 0) rw_send_kernel_frames(capture, context);
  rw_send_user_side(capture, &stack);
  thread->runtime_cost = capture->runtime_cost;
  // A small copy is that late only if a guest's host has taken the CPU away, which is nobody's time.
  if (capture->sample.weight > 1)
    capture->sample.weight += outlasted_ticks(&capture->sample);
  else if (rw_copy_cost(&stack, thread) > rw_sampler_config.clock_period / 16)
    capture->sample.weight += overdue_ticks(event_of(context), &capture->sample);
  rw_finish(capture);
}

// The kernel takes a task's perf events away when it runs a set-user-id program, and with them the records
// of its mappings.
static __always_inline int has_events(void) {
  const struct task_struct* task = rw_current_task();
  if (rw_field(task, flags) & RW_EXITING) return 1;
  const struct task_struct___two_contexts* older = (const void*)bpf_get_current_task();
  if (bpf_core_field_exists(older->perf_event_ctxp)) return BPF_CORE_READ(older, perf_event_ctxp[1]) != 0;
  return BPF_CORE_READ((const struct task_struct___one_context*)older, perf_event_ctxp) != 0;
}

// Clocks tick on whole CPUs, whatever runs there, so every event is checked against the target.
__noinline int is_wanted(__u64 address) {
  const struct perf_event* event = (const struct perf_event*)address;
  // The stack of a wait is copied with interrupts off, so a tick that falls due meanwhile comes to the next
  // thread. That time is part of the wait. Events that have no timer keep nothing like a time in its place.
  const struct rw_wait_copy* copy = rw_last_wait_copy();
  if (copy && copy->end) {
    const __u64 due = BPF_CORE_READ(event, hw.hrtimer._softexpires);
    if (due >= copy->start && due < copy->end) {
      send_tick(RW_TICK_IN_COPY);
      return 0;
    }
  }
  if (rw_watch_config.watches_all) return 1;
  const __u8* state = rw_state_since_exec();
  if (!state || !rw_is_watched(*state)) return 0;
  if (has_events()) return 1;
  send_tick(RW_TICK_UNFOLLOWED);
  return 0;
}

SEC("perf_event")
int on_sample(struct bpf_perf_event_data* context) {
  if (!is_wanted((__u64)event_of(context))) return 0;
  struct rw_capture* capture = rw_borrow();
  if (!capture) return 0;
  take_sample(context, capture);
  rw_give_back(capture);
  return 0;  // The kernel writes no sample of its own.
}

SEC("raw_tp/task_newtask")
int on_new_task(__u64* arguments) {
  rw_state_since_exec();
  rw_note_new_task((const struct task_struct*)arguments[0], 0, 0);
  return 0;
}
