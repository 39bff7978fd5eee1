// SPDX-License-Identifier: MIT OR GPL-2.0-only
// Sending the pieces of a sample through the ring.
#pragma once

#include "bpf/processor.bpf.h"
#include "bpf/user_memory.bpf.h"

struct rw_ring_map {
  __uint(type, BPF_MAP_TYPE_RINGBUF);
  __uint(max_entries, 65536);  // Set by the loader.
} rw_first_ring SEC(".maps");

// Those of the other groups of CPUs. Filling a slot takes the kernel tens of milliseconds, which a small
// machine is spared.
struct {
  __uint(type, BPF_MAP_TYPE_ARRAY_OF_MAPS);
  __uint(max_entries, RW_MOST_CPUS / RW_CPUS_IN_GROUP);
  __type(key, __u32);
  __array(values, struct rw_ring_map);
} rw_more_rings SEC(".maps");

// This CPU's ring. A program never moves to another CPU while it runs, so a sample's pieces stay together.
static __always_inline void* rw_ring(void) {
  if (rw_config.ring_count == 1) return &rw_first_ring;
  const __u32 group = bpf_get_smp_processor_id() / RW_CPUS_IN_GROUP;
  void* ring = bpf_map_lookup_elem(&rw_more_rings, &group);
  return ring ? ring : &rw_first_ring;
}

// How many samples did not fit.
struct {
  __uint(type, BPF_MAP_TYPE_ARRAY);
  __uint(max_entries, 1);
  __uint(map_flags, BPF_F_MMAPABLE);
  __type(key, __u32);
  __type(value, struct rw_losses);
} rw_lost SEC(".maps");

static __always_inline void rw_count_lost(__u64 samples) {
  const __u32 zero = 0;
  struct rw_losses* lost = bpf_map_lookup_elem(&rw_lost, &zero);
  if (!lost) return;
  rw_atomic_add(&lost->slots[(bpf_ktime_get_ns() >> RW_LOSS_SLOT_SHIFT) % RW_LOSS_SLOTS], samples);
  rw_atomic_add(&lost->total, samples);
}

// A sample while it is being sent.
struct rw_capture {
  struct rw_sample sample;
  __u32 failed;
  __u32 runtime_cost;  // An estimate of the nanoseconds that a runtime's hook took.
#ifdef RW_BASELINE
  __u32 room;
#endif
};

// In an NMI a reservation only tries the ring's lock, and may fail with room to spare.
static __always_inline void* rw_reserve(__u64 size) {
  void* ring = rw_ring();
  void* record = bpf_ringbuf_reserve(ring, size, 0);
  return record ? record : bpf_ringbuf_reserve(ring, size, 0);
}

// While the recorder drains on a timer, it is woken only when the ring is filling up.
static __always_inline __u64 rw_wakeup_flag(void) {
  const __u32 zero = 0;
  const struct rw_losses* shared = bpf_map_lookup_elem(&rw_lost, &zero);
  if (shared && shared->is_recorder_asleep) return BPF_RB_FORCE_WAKEUP;
  return bpf_ringbuf_query(rw_ring(), BPF_RB_AVAIL_DATA) > rw_config.wakeup_bytes ? BPF_RB_FORCE_WAKEUP
                                                                                  : BPF_RB_NO_WAKEUP;
}

// Room for up to `capacity` bytes, a constant, at (bytes + 1). Null if the ring is full.
static __always_inline struct rw_bytes* rw_reserve_bytes(__u32 global_tid, __u64 time, __u32 type,
                                                         __u64 capacity) {
  struct rw_bytes* bytes = rw_reserve(sizeof(struct rw_bytes) + capacity);
  if (bytes) bytes->piece = (struct rw_piece){type, global_tid, time};
  return bytes;
}

// The recorder puts the bytes of all pieces of one type end to end.
static __always_inline void rw_submit_bytes(struct rw_bytes* bytes, __u64 size) {
  bytes->size = size;
  bpf_ringbuf_submit(bytes, BPF_RB_NO_WAKEUP);
}

// The same two, which also count the piece, or lose the sample.
static __always_inline struct rw_bytes* rw_begin_bytes(struct rw_capture* capture, __u32 type,
                                                       __u64 capacity) {
  struct rw_bytes* bytes =
      rw_reserve_bytes(capture->sample.piece.global_tid, capture->sample.piece.time, type, capacity);
  if (!bytes) capture->failed = 1;
  return bytes;
}

static __always_inline void rw_end_bytes(struct rw_capture* capture, struct rw_bytes* bytes, __u64 size) {
  rw_submit_bytes(bytes, size);
  capture->sample.pieces++;
}

// `pieces` is how many a function has sent, or -1 if the ring was full.
static __always_inline void rw_add_pieces(struct rw_capture* capture, int pieces) {
  capture->failed |= (__u32)pieces >> 31;
  capture->sample.pieces += pieces;
}
