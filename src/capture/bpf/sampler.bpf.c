// SPDX-License-Identifier: MIT OR GPL-2.0-only
// Runs at each overflow of a sampled perf event.
#include "capture/bpf/capture.bpf.h"

char LICENSE[] SEC("license") = "Dual MIT/GPL";

const volatile struct rw_sampler_config rw_sampler_config SEC(".rodata.own");

// The context as the program may read it, and what it really is.
struct bpf_perf_event_data {
  __u64 registers[RW_PT_REGS_WORDS];
  __u64 sample_period;
};

struct perf_event {
  __u64 id;
  struct perf_event* parent;
} __attribute__((preserve_access_index));

struct bpf_perf_event_data_kern {
  struct perf_event* event;
} __attribute__((preserve_access_index));

// Copying takes about this many bytes a nanosecond.
#define COPY_SPEED 11
#define FULL_CREDIT (1U << 24)

// Takes one in `weight` of the ticks at which copying would pass its allowance.
// Each stack is sampled in inverse proportion to its weight, so totals stay right.
static __always_inline int is_skipped(struct rw_capture* capture, const struct rw_stack* stack,
                                      struct rw_thread* thread) {
  if (!rw_sampler_config.copy_allowance || stack->end <= stack->sp) return 0;
  const __u64 bytes = stack->end - stack->sp;
  const __u64 cost =
      (bytes < rw_config.stack_budget ? bytes : rw_config.stack_budget) / COPY_SPEED + thread->runtime_cost;
  capture->sample.weight = cost / rw_sampler_config.copy_allowance + 1;
  if (capture->sample.weight == 1) return 0;
  thread->credit += (FULL_CREDIT + capture->sample.weight - 1) / capture->sample.weight;
  if (thread->credit < FULL_CREDIT) return 1;
  thread->credit -= FULL_CREDIT;
  return 0;
}

static __always_inline void take_sample(struct bpf_perf_event_data* context, struct rw_capture* capture) {
  struct rw_stack stack;
  rw_begin(capture);
  rw_find_stack(capture, &stack);
  struct rw_thread* thread = rw_thread_of(capture);
  if (!thread || is_skipped(capture, &stack, thread)) return;

  // A thread's inherited event has an id of its own, which the recorder never learns.
  const struct perf_event* event = BPF_CORE_READ((struct bpf_perf_event_data_kern*)context, event);
  const struct perf_event* parent = BPF_CORE_READ(event, parent);
  if (parent) event = parent;
  capture->sample.event = BPF_CORE_READ(event, id);
  capture->sample.value = context->sample_period;
  const __u64 pc = context->registers[RW_PC];
  if ((__s64)pc < 0) {
    capture->sample.kernel_pc = pc;
    rw_send_kernel_frames(capture, context);
  }
  rw_send_user_side(capture, &stack);
  thread->runtime_cost = capture->runtime_cost;
  // A deep copy can outlast a period, and the ticks that fall due meanwhile never come.
  if (rw_sampler_config.has_only_clocks && capture->sample.weight > 1)
    capture->sample.weight += (bpf_ktime_get_ns() - capture->sample.piece.time) / capture->sample.value;
  rw_finish(capture);
}

SEC("perf_event")
int on_sample(struct bpf_perf_event_data* context) {
  struct rw_capture* capture = rw_borrow();
  if (!capture) return 0;
  take_sample(context, capture);
  rw_give_back(capture);
  return 0;  // The kernel writes no sample of its own.
}
