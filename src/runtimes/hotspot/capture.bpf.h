// SPDX-License-Identifier: MIT OR GPL-2.0-only
// Copies the frames that a virtual thread has left on the heap. The thread replaces them as it returns and
// waits, so a later read could not tell whether they are still those of the sample.
#pragma once

#include "bpf/payload.bpf.h"
#include "runtimes/hotspot/plan.h"

// A chunk counts as at least this much of the byte budget.
#define RW_JAVA_CHUNK_CHARGE 2048

// An estimate of how many bytes of that charge take a nanosecond.
#define RW_JAVA_COPY_SPEED 8

// A copy's state. It is in a map because the verifier then follows a loop's body only once.
typedef struct {
  struct java_plan plan;
  __u32 pieces;
  __u32 failed;
  __u64 chunk;    // The next one.
  __u64 charged;  // It exceeds the budget once a chunk has been cut.
  struct java_chunk largest;
  struct rw_bytes bytes;
  struct rw_payload payload;
  union {
    struct java_mount mount;
    struct java_chunk frames;
  };
} java_reader;

struct {
  __uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
  __uint(max_entries, 1);
  __type(key, __u32);
  __type(value, java_reader);
} rw_java_copies SEC(".maps");

static __always_inline java_reader* rw_java_copy(void) {
  const __u32 zero = 0;
  return bpf_map_lookup_elem(&rw_java_copies, &zero);
}

__noinline __u64 rw_java_follow(__u64 slot, __u64 is_root);

#define java_word(reader, address) rw_user_word(address)
#define java_follow(reader, slot, is_root) rw_java_follow(slot, is_root)
#include "runtimes/hotspot/heap_steps.h"

__noinline __u64 rw_java_follow(__u64 slot, __u64 is_root) {
  const java_reader* copy = rw_java_copy();
  return copy ? java_reference(copy, slot, is_root) : 0;
}

// Sends the mount or the frames.
static __always_inline void rw_java_report(java_reader* copy) {
  const __u64 size = sizeof copy->bytes + sizeof copy->payload + sizeof copy->frames;
  copy->failed |= bpf_ringbuf_output(rw_ring(), &copy->bytes, size, BPF_RB_NO_WAKEUP);
  copy->pieces++;
}

// Returns whether the thread carries a continuation.
__noinline int rw_java_start(rw_handle handle, __u64 sp) {
  const struct rw_capture* capture = rw_capture_of(handle);
  java_reader* copy = rw_java_copy();
  if (!capture || !copy || !copy->plan.thread_entry) return 0;
  const __u64 thread = rw_user_word(capture->sample.tls_base + copy->plan.thread);
  const __u64 entry = rw_user_word(thread + copy->plan.thread_entry);
  if (entry - sp >= JAVA_LARGEST_STACK) return 0;
  copy->bytes.piece = capture->sample.piece;
  copy->bytes.piece.type = RW_PAYLOAD;
  copy->bytes.size = sizeof copy->payload + sizeof copy->frames;
  copy->payload = (struct rw_payload){rw_hotspot_tag, sizeof copy->frames};
  copy->pieces = copy->failed = copy->charged = copy->largest.start = copy->largest.end = 0;
  copy->mount = (struct java_mount){entry, java_collections(copy)};
  rw_java_report(copy);
  copy->chunk = java_carried_chunk(copy, thread);
  return 1;
}

// The largest chunk is left to the hook, which alone can send it through the mirror.
static __always_inline __u64 rw_java_step(__u32 index __attribute__((unused)),
                                          __u64 nothing __attribute__((unused))) {
  java_reader* copy = rw_java_copy();
  if (!copy || !copy->chunk || copy->charged >= rw_config.stack_budget) return 1;
  copy->chunk = java_read_chunk(copy, copy->chunk, &copy->frames);
  struct java_chunk frames = copy->frames;
  const __u64 size = frames.end - frames.start, room = rw_config.stack_budget - copy->charged;
  if (!size) return 0;
  rw_java_report(copy);
  copy->charged += size > RW_JAVA_CHUNK_CHARGE ? size : RW_JAVA_CHUNK_CHARGE;
  if (size > room) frames.end = frames.start + room;
  const struct java_chunk largest = copy->largest;
  if (frames.end - frames.start > largest.end - largest.start) {
    copy->largest = frames;
    frames = largest;
  }
  const int pieces =
      rw_send_range(copy->bytes.piece.global_tid, copy->bytes.piece.time, frames.start, frames.end);
  copy->failed |= (__u32)pieces >> 31;
  copy->pieces += pieces;
  return copy->failed;
}

// The newest chunk may be empty.
RW_DEFINE_LOOP(rw_java_copy_chunks, rw_java_step, rw_config.stack_budget / RW_JAVA_CHUNK_CHARGE + 1)

__noinline int rw_java_finish(rw_handle handle) {
  struct rw_capture* capture = rw_capture_of(handle);
  const java_reader* copy = rw_java_copy();
  if (!capture || !copy) return 0;
  const struct rw_piece* piece = &capture->sample.piece;
  if (copy->charged)
    rw_add_pieces(capture, rw_send_range(piece->global_tid, piece->time, copy->plan.collector,
                                         copy->plan.collector + JAVA_COLLECTOR_BYTES));
  capture->sample.pieces += copy->pieces;
  capture->runtime_cost += copy->charged / RW_JAVA_COPY_SPEED;
  // A uprobe's program can be preempted by another run, which takes over the state.
  capture->failed |= copy->failed | (copy->bytes.piece.time != piece->time);
  if (copy->charged + !!copy->chunk > rw_config.stack_budget) capture->sample.flags |= RW_OVER_BUDGET;
  return 0;
}

// Virtual threads run on their carriers' stacks.
#define rw_hotspot_stack_end rw_no_stack_end

// The verifier checks this once for each slot that `plan` may lie in, until its last use.
static __always_inline void rw_hotspot_collect(struct rw_capture* capture, const struct rw_plan* plan,
                                               __u64 sp) {
  java_reader* copy = rw_java_copy();
  if (!copy) return;
  bpf_probe_read_kernel(&copy->plan, sizeof copy->plan, plan->words);
  if (!rw_java_start(rw_handle_of(capture), sp)) return;
  rw_java_copy_chunks(0);
  rw_copy_range(capture, copy->largest.start, copy->largest.end);
  rw_java_finish(rw_handle_of(capture));
}
