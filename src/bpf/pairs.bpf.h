// SPDX-License-Identifier: MIT OR GPL-2.0-only
// Sending hits that may have an end, such as calls and waits. A start is dropped sooner than an end.
#pragma once

#include "bpf/capture.bpf.h"

static __always_inline void rw_set_registers(struct rw_capture* capture, const void* registers) {
  bpf_probe_read_kernel(capture->sample.registers, sizeof capture->sample.registers, registers);
}

static __always_inline void rw_end_hit(struct rw_capture** capture) { rw_give_back(*capture); }

// For a capture from rw_begin_hit(), which is given back wherever its block is left.
#define RW_BORROWED __attribute__((cleanup(rw_end_hit)))

// `room` is from rw_borrow(), which counts a failure as a lost hit, or from rw_find_room(), which does not.
static __always_inline struct rw_capture* rw_begin_hit(struct rw_capture* room) {
  rw_begin(room);
  return room;
}

// The rest of the ring is kept for the ends of the calls and waits that have been sent.
static __always_inline int rw_has_room(void) {
  if (bpf_ringbuf_query(rw_ring(), BPF_RB_AVAIL_DATA) < rw_config.ring_bytes / 8 * 7) return 1;
  rw_count_lost(1);
  return 0;
}

// False if the hit did not fit.
static __always_inline int rw_submit(struct rw_capture* capture) {
  return !capture->failed &&
         bpf_ringbuf_output(rw_ring(), &capture->sample, sizeof capture->sample, rw_wakeup_flag()) == 0;
}

static __always_inline void rw_count_lost_end(void) {
  const __u32 zero = 0;
  struct rw_losses* lost = bpf_map_lookup_elem(&rw_lost, &zero);
  if (lost) rw_atomic_add(&lost->ends, 1);
}
