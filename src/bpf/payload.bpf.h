// SPDX-License-Identifier: MIT OR GPL-2.0-only
// What a runtime's part of the BPF program builds on.
#pragma once

#include "bpf/mirror.bpf.h"
#include "bpf/plans.h"

// Room for a part of the runtime's payload, of a constant size. Null, and the sample is lost, if the
// ring is full. User memory must not be read straight into it, except by user_memory.bpf.h.
static __always_inline void* rw_begin_payload(struct rw_capture* capture, __u32 tag, __u32 size) {
  struct rw_bytes* bytes = rw_begin_bytes(capture, RW_PAYLOAD, sizeof(struct rw_payload) + size);
  if (!bytes) return 0;
  struct rw_payload* payload = (struct rw_payload*)(bytes + 1);
  *payload = (struct rw_payload){tag, size};
  return payload + 1;
}

static __always_inline void rw_end_payload(struct rw_capture* capture, void* room, __u32 size) {
  rw_end_bytes(capture, (struct rw_bytes*)((struct rw_payload*)room - 1) - 1,
               sizeof(struct rw_payload) + size);
}

// The hook of a runtime that makes no stacks of its own.
#define rw_no_stack_end(capture, plan, sp) 0
