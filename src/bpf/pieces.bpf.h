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
  __sync_fetch_and_add(&lost->slots[(bpf_ktime_get_ns() >> RW_LOSS_SLOT_SHIFT) % RW_LOSS_SLOTS], samples);
  __sync_fetch_and_add(&lost->total, samples);
}

// A sample while it is being sent.
struct rw_capture {
  struct rw_sample sample;
  __u32 failed;
  __u32 runtime_cost;  // An estimate of the nanoseconds that a runtime's hook took.
};

// In an NMI a reservation only tries the ring's lock, and may fail with room to spare.
static __always_inline void* rw_reserve(__u64 size) {
  void* ring = rw_ring();
  void* record = bpf_ringbuf_reserve(ring, size, 0);
  return record ? record : bpf_ringbuf_reserve(ring, size, 0);
}

// The recorder drains on a timer, so it is woken only when the ring is filling up.
static __always_inline __u64 rw_wakeup_flag(void) {
  return bpf_ringbuf_query(rw_ring(), BPF_RB_AVAIL_DATA) > rw_config.wakeup_bytes ? BPF_RB_FORCE_WAKEUP
                                                                                  : BPF_RB_NO_WAKEUP;
}

// Room for up to `capacity` bytes, a constant, at (bytes + 1). Null, and the sample is lost, if the ring is
// full.
static __always_inline struct rw_bytes* rw_begin_bytes(struct rw_capture* capture, __u32 type,
                                                       __u64 capacity) {
  struct rw_bytes* bytes = rw_reserve(sizeof(struct rw_bytes) + capacity);
  if (!bytes) {
    capture->failed = 1;
    return 0;
  }
  bytes->piece = capture->sample.piece;
  bytes->piece.type = type;
  return bytes;
}

// The recorder puts the bytes of all pieces of one type end to end.
static __always_inline void rw_end_bytes(struct rw_capture* capture, struct rw_bytes* bytes, __u64 size) {
  bytes->size = size;
  bpf_ringbuf_submit(bytes, BPF_RB_NO_WAKEUP);
  capture->sample.pieces++;
}

// Memory is copied by pages, with smaller blocks at both ends. A page that
// cannot be read, most often one that was never touched, spoils only itself.
#define RW_SMALL_BLOCK 512ULL
#define RW_PIECE_BYTES (RW_LARGEST_RECORD / 2)

struct rw_block_copy {
  struct bpf_dynptr* record;
  __u64 address;
  __u64 offset;  // In the record.
};

static __always_inline long rw_copy_block(__u32 index, struct rw_block_copy* copy, __u32 size) {
  struct rw_block* block =
      bpf_dynptr_data(copy->record, copy->offset + index * (sizeof *block + size), sizeof *block + size);
  if (!block) return 1;
  block->size = size;
  block->is_valid = rw_read_within_page(block + 1, size, copy->address + (__u64)index * size) == 0;
  return 0;
}

static long rw_copy_small_block(__u32 index, struct rw_block_copy* copy) {
  return rw_copy_block(index, copy, RW_SMALL_BLOCK);
}

static long rw_copy_page(__u32 index, struct rw_block_copy* copy) {
  return rw_copy_block(index, copy, RW_PAGE);
}

// Global, so that the verifier checks it once. Both addresses are multiples of RW_SMALL_BLOCK.
__noinline int rw_send_memory(__u32 global_tid, __u64 time, __u64 start, __u64 end) {
  __u64 pages_start = (start + RW_PAGE - 1) & ~(RW_PAGE - 1);
  __u64 pages_end = end & ~(RW_PAGE - 1);
  if (pages_start > pages_end) pages_start = pages_end = end;
  const __u64 head = (pages_start - start) / RW_SMALL_BLOCK;
  const __u64 pages = (pages_end - pages_start) / RW_PAGE;
  const __u64 tail = (end - pages_end) / RW_SMALL_BLOCK;
  struct rw_memory header = {{RW_MEMORY, global_tid, time}, start};
  const __u32 size = sizeof header + (end - start) + (head + pages + tail) * sizeof(struct rw_block);

  struct bpf_dynptr record;
  if (bpf_ringbuf_reserve_dynptr(rw_ring(), size, 0, &record) != 0) {
    bpf_ringbuf_discard_dynptr(&record, BPF_RB_NO_WAKEUP);
    return 0;
  }
  bpf_dynptr_write(&record, 0, &header, sizeof header, 0);
  struct rw_block_copy copy = {&record, start, sizeof header};
  bpf_loop(head, rw_copy_small_block, &copy, 0);
  copy.address = pages_start;
  copy.offset += head * (sizeof(struct rw_block) + RW_SMALL_BLOCK);
  bpf_loop(pages, rw_copy_page, &copy, 0);
  copy.address = pages_end;
  copy.offset += pages * (sizeof(struct rw_block) + RW_PAGE);
  bpf_loop(tail, rw_copy_small_block, &copy, 0);
  bpf_ringbuf_submit_dynptr(&record, BPF_RB_NO_WAKEUP);
  return 1;
}

struct rw_range_copy {
  __u64 time;
  __u64 start;
  __u64 end;
  __u32 global_tid;
  __u32 failed;
};

static long rw_copy_piece(__u32 index, struct rw_range_copy* range) {
  const __u64 start = range->start + index * RW_PIECE_BYTES;
  const __u64 end = range->end - start > RW_PIECE_BYTES ? start + RW_PIECE_BYTES : range->end;
  if (rw_send_memory(range->global_tid, range->time, start, end)) return 0;
  range->failed = 1;
  return 1;
}

// Returns how many pieces it sent, or -1.
__noinline int rw_send_range(__u32 global_tid, __u64 time, __u64 start, __u64 end) {
  struct rw_range_copy range = {time, start & ~(RW_SMALL_BLOCK - 1),
                                (end + RW_SMALL_BLOCK - 1) & ~(RW_SMALL_BLOCK - 1), global_tid, 0};
  const int pieces = (range.end - range.start + RW_PIECE_BYTES - 1) / RW_PIECE_BYTES;
  bpf_loop(pieces, rw_copy_piece, &range, 0);
  return range.failed ? -1 : pieces;
}
