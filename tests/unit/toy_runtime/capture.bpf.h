// SPDX-License-Identifier: MIT OR GPL-2.0-only
// Copies the toy interpreter's list of calls.
#pragma once

#include "bpf/payload.bpf.h"
#include "toy_runtime/plan.h"

#define rw_toy_stack_end rw_no_stack_end

static __always_inline void rw_toy_collect(struct rw_capture* capture, const struct rw_plan* plan,
                                           __u64 sp __attribute__((unused))) {
  struct toy_calls* calls = rw_begin_payload(capture, rw_toy_tag, sizeof *calls);
  if (!calls) return;
  const __u64 address = ((const struct toy_plan*)plan->words)->calls;
  for (int call = 0; call < TOY_MOST_CALLS; call++) calls->names[call] = rw_user_word(address + 8 * call);
  rw_end_payload(capture, calls, sizeof *calls);
}
