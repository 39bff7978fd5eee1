// SPDX-License-Identifier: MIT OR GPL-2.0-only
// What copying a stack costs the program, for those that keep it within a share of the time.
#pragma once

#include "bpf/capture.bpf.h"

// Copying takes about this many bytes a nanosecond.
#define RW_COPY_SPEED 11

// In nanoseconds.
static __always_inline __u64 rw_copy_cost(const struct rw_stack* stack, const struct rw_thread* thread) {
  if (stack->end <= stack->sp) return 0;
  const __u64 bytes = stack->end - stack->sp;
  return (bytes < rw_config.stack_budget ? bytes : rw_config.stack_budget) / RW_COPY_SPEED +
         thread->runtime_cost;
}

// The last time that this CPU spent on the start of a wait. The sampler and the tracer share the map.
struct rw_wait_copy {
  __u64 start;
  __u64 end;
};

struct {
  __uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
  __uint(max_entries, 1);
  __type(key, __u32);
  __type(value, struct rw_wait_copy);
} rw_wait_copies SEC(".maps");

static __always_inline struct rw_wait_copy* rw_last_wait_copy(void) {
  const __u32 zero = 0;
  return bpf_map_lookup_elem(&rw_wait_copies, &zero);
}
