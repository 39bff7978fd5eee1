// SPDX-License-Identifier: MIT OR GPL-2.0-only
#pragma once

#include "capture/bpf/pieces.bpf.h"

static __always_inline void rw_go_collect(struct rw_capture* capture, const __u64* plan, __u64 sp) {}

// The end of the Go stack that holds `sp`, or 0 if it is none.
static __always_inline __u64 rw_go_stack_end(struct rw_capture* capture, const __u64* plan, __u64 sp) {
  return 0;
}
