// SPDX-License-Identifier: MIT OR GPL-2.0-only
// Sending user memory. It is copied by pages, with smaller blocks at both ends. A page that cannot be read,
// most often one that was never touched, spoils only itself.
#pragma once

#include "bpf/pieces.bpf.h"

#define RW_SMALL_BLOCK 512ULL
#define RW_PIECE_BYTES (RW_LARGEST_RECORD / 2)

static __always_inline void rw_fill_block(struct rw_block* block, __u32 size, __u64 address) {
  block->size = size;
  block->is_valid = rw_read_within_page(block + 1, size, address) == 0;
}

// rw_send_memory() takes multiples of RW_SMALL_BLOCK, and sends at most the first RW_PIECE_BYTES. It returns
// how many pieces it sent, or -1.
#ifdef RW_BASELINE
// The size of a reservation must be a constant, so each block is a piece of its own.
static __always_inline int rw_send_block(__u32 global_tid, __u64 time, __u64 address, __u32 size) {
  struct rw_memory* memory = rw_reserve(sizeof *memory + sizeof(struct rw_block) + size);
  if (!memory) return 0;
  *memory = (struct rw_memory){{RW_MEMORY, global_tid, time}, address};
  rw_fill_block((struct rw_block*)(memory + 1), size, address);
  bpf_ringbuf_submit(memory, BPF_RB_NO_WAKEUP);
  return size;
}

// Returns how many bytes it sent.
__noinline __u64 rw_send_first_block(__u32 global_tid, __u64 time, __u64 start, __u64 end) {
  if (start % RW_PAGE == 0 && end - start >= RW_PAGE) return rw_send_block(global_tid, time, start, RW_PAGE);
  return rw_send_block(global_tid, time, start, RW_SMALL_BLOCK);
}

__noinline int rw_send_memory(__u32 global_tid, __u64 time, __u64 start, __u64 end) {
  if (end - start > RW_PIECE_BYTES) end = start + RW_PIECE_BYTES;
#pragma nounroll
  for (int pieces = 0; pieces < RW_PIECE_BYTES / RW_PAGE + 2 * RW_PAGE / RW_SMALL_BLOCK; pieces++) {
    if (start >= end) return pieces;
    const __u64 sent = rw_send_first_block(global_tid, time, start, end);
    if (!sent) break;
    start += sent;
  }
  return -1;
}
#else
struct rw_block_copy {
  struct bpf_dynptr* record;
  __u64 address;
  __u64 offset;  // In the record.
};

static __always_inline long rw_copy_block(__u32 index, struct rw_block_copy* copy, __u32 size) {
  struct rw_block* block =
      bpf_dynptr_data(copy->record, copy->offset + index * (sizeof *block + size), sizeof *block + size);
  if (!block) return 1;
  rw_fill_block(block, size, copy->address + (__u64)index * size);
  return 0;
}

static long rw_copy_small_block(__u32 index, struct rw_block_copy* copy) {
  return rw_copy_block(index, copy, RW_SMALL_BLOCK);
}

static long rw_copy_page(__u32 index, struct rw_block_copy* copy) {
  return rw_copy_block(index, copy, RW_PAGE);
}

__noinline int rw_send_memory(__u32 global_tid, __u64 time, __u64 start, __u64 end) {
  if (end - start > RW_PIECE_BYTES) end = start + RW_PIECE_BYTES;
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
    return -1;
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
#endif

// The same for any range within the byte budget.
__noinline int rw_send_range(__u32 global_tid, __u64 time, __u64 start, __u64 end) {
  start &= ~(RW_SMALL_BLOCK - 1);
  end = (end + RW_SMALL_BLOCK - 1) & ~(RW_SMALL_BLOCK - 1);
  int pieces = 0;
#pragma nounroll
  for (__u64 turns = rw_config.stack_budget / RW_PIECE_BYTES + 2; turns > 0 && start < end; turns--) {
    const int sent = rw_send_memory(global_tid, time, start, end);
    if (sent < 0) return -1;
    pieces += sent;
    start += RW_PIECE_BYTES;
  }
  return pieces;
}
