// SPDX-License-Identifier: MIT OR GPL-2.0-only
// Lists the thread's Python frames, which live in the heap, and those of the tasks that await them. The first
// time that it meets a code object it copies that too, with its name, file and line table: by the time the
// recorder looks, the object or the process may be gone.
#pragma once

#include "bpf/payload.bpf.h"
#include "runtimes/cpython/plan.h"
#include "runtimes/cpython/walk.h"

#define RW_PYTHON_BATCH 256
#define RW_PYTHON_RECENT 128
#define RW_PYTHON_SENT_SLOTS 32768
#define RW_PYTHON_LARGEST_OBJECT (64 << 10)

// A frame counts as this much of the byte budget, which is about what it takes of the heap.
#define RW_PYTHON_FRAME_CHARGE 128
#define RW_PYTHON_MOST_FRAMES (rw_config.stack_budget / RW_PYTHON_FRAME_CHARGE)

// An estimate in nanoseconds.
#define RW_PYTHON_STEP_COST 100

// It is in a map because the verifier then follows a loop's body only once.
struct rw_python_state {
  struct cpython_walk walk;
  __u32 pid;
  __u32 pieces;
  __u32 failed;
  __u32 count;        // Of records in the batch.
  __u64 thread_size;  // The last that was found, where the plan does not say.
  __u64 generation;
  __u64 steps;
  // The code objects that a sample has already met, which recursion meets again.
  struct rw_python_recent {
    __u64 address;
    __u64 time;
    __u64 stamp;
  } recent[RW_PYTHON_RECENT];
  struct rw_bytes batch;
  struct rw_payload payload;
  struct cpython_record records[RW_PYTHON_BATCH + 4];
};

struct {
  __uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
  __uint(max_entries, 1);
  __type(key, __u32);
  __type(value, struct rw_python_state);
} rw_python_states SEC(".maps");

// Hashes of the code objects that have been copied. Two that collide are only copied again.
struct {
  __uint(type, BPF_MAP_TYPE_ARRAY);
  __uint(max_entries, RW_PYTHON_SENT_SLOTS);
  __type(key, __u32);
  __type(value, __u64);
} rw_python_sent SEC(".maps");

static __always_inline struct rw_python_state* rw_python_state(void) {
  const __u32 zero = 0;
  return bpf_map_lookup_elem(&rw_python_states, &zero);
}

#define CPYTHON_OUTLINE(name)                                                                    \
  __noinline __u64 rw_##name(__u64 argument) {                                                   \
    struct rw_python_state* state = rw_python_state();                                           \
    return state ? name##_body(&state->walk, argument) : 0;                                      \
  }                                                                                              \
  CPYTHON_INLINE __u64 name(struct cpython_walk* walk __attribute__((unused)), __u64 argument) { \
    return rw_##name(argument);                                                                  \
  }

// clang-format off
#include "runtimes/cpython/walk_thread.h"
#include "runtimes/cpython/walk_code.h"
#include "runtimes/cpython/walk_frames.h"
#include "runtimes/cpython/walk_objects.h"
#include "runtimes/cpython/walk_tasks.h"
// clang-format on

CPYTHON_INLINE __u64 cpython_word(struct cpython_walk* walk __attribute__((unused)), __u64 address) {
  return rw_user_word(address);
}

CPYTHON_INLINE long cpython_read(struct cpython_walk* walk __attribute__((unused)), void* to, __u64 size,
                                 __u64 address) {
  return rw_read_user(to, size, address);
}

CPYTHON_INLINE void cpython_append(struct cpython_walk* walk, __u64 address, __u64 stamp, __s32 position,
                                   __u32 is_suspended) {
  struct rw_python_state* state = (struct rw_python_state*)walk;
  __u64 index = state->count++;
  barrier_var(index);
  if (index < RW_PYTHON_BATCH + 4)
    state->records[index] = (struct cpython_record){address, stamp, position, is_suspended};
}

static __always_inline void rw_python_flush(struct rw_python_state* state) {
  __u64 size = (__u64)state->count * sizeof(struct cpython_record);
  barrier_var(size);
  if (size > sizeof state->records) return;
  state->payload = (struct rw_payload){rw_cpython_tag, size};
  size += sizeof state->payload;
  state->batch.size = size;
  state->failed |= bpf_ringbuf_output(rw_ring(), &state->batch, sizeof state->batch + size, BPF_RB_NO_WAKEUP);
  state->pieces++;
  state->count = 0;
}

// Adds the start of an object to the sample's memory.
static __always_inline void rw_python_copy(struct rw_python_state* state, __u64 address, __u64 size) {
  if (size > RW_PYTHON_LARGEST_OBJECT) size = RW_PYTHON_LARGEST_OBJECT;
  const int pieces =
      rw_send_memory(state->batch.piece.global_tid, state->batch.piece.time, address & ~(RW_SMALL_BLOCK - 1),
                     (address + size + RW_SMALL_BLOCK - 1) & ~(RW_SMALL_BLOCK - 1));
  state->failed |= (__u32)pieces >> 31;
  state->pieces += pieces;
}

static __always_inline void rw_python_copy_part(struct rw_python_state* state, __u64 part, __u64 unit) {
  const struct cpython_plan* plan = &state->walk.plan;
  const __u64 object = cpython_part(&state->walk, part);
  rw_python_copy(state, object, plan->wide_text + unit * rw_user_word(object + plan->header));
}

// The stamp of a code object, which it copies unless it has done so before.
__noinline __u64 rw_python_meet(__u64 address) {
  struct rw_python_state* state = rw_python_state();
  if (!state) return 0;
  const __u64 stamp = cpython_stamp(&state->walk, address, 0);
  const __u64 hash = cpython_mix(cpython_mix((__u64)state->pid << 32 ^ state->generation, stamp), address);
  const __u32 slot = hash % RW_PYTHON_SENT_SLOTS;
  __u64* sent = bpf_map_lookup_elem(&rw_python_sent, &slot);
  if (!sent || *sent == hash) return stamp;
  *sent = hash;
  rw_python_copy(state, address, sizeof state->walk.code);
  rw_python_copy_part(state, CPYTHON_NAME_PART, 4);  // A character takes up to four bytes.
  rw_python_copy_part(state, CPYTHON_FILE_PART, 4);
  rw_python_copy_part(state, CPYTHON_LINES_PART, 1);
  return stamp;
}

CPYTHON_INLINE __u64 cpython_code_stamp(struct cpython_walk* walk, __u64 code) {
  struct rw_python_state* state = (struct rw_python_state*)walk;
  struct rw_python_recent* recent = &state->recent[cpython_mix(0, code) % RW_PYTHON_RECENT];
  if (recent->address != code || recent->time != state->batch.piece.time)
    *recent = (struct rw_python_recent){code, state->batch.piece.time, rw_python_meet(code)};
  return recent->stamp;
}

// Defines a loop that gives 1 if `step`, an expression of `walk` and `index`, has ended it.
#define RW_PYTHON_LOOP(name, step, turns)                                           \
  static __always_inline __u64 name##_once(__u32 index __attribute__((unused)),     \
                                           __u64 nothing __attribute__((unused))) { \
    struct rw_python_state* state = rw_python_state();                              \
    if (!state || state->failed) return 1;                                          \
    struct cpython_walk* walk = &state->walk;                                       \
    state->steps++;                                                                 \
    if (step) return 1;                                                             \
    if (state->count >= RW_PYTHON_BATCH) rw_python_flush(state);                    \
    return 0;                                                                       \
  }                                                                                 \
  RW_DEFINE_LOOP(name, name##_once, turns)

RW_PYTHON_LOOP(rw_python_find_thread, cpython_try_place(walk, index), CPYTHON_TLS_TRIES)
RW_PYTHON_LOOP(rw_python_list_frames, cpython_step(walk, index), RW_PYTHON_MOST_FRAMES)
RW_PYTHON_LOOP(rw_python_find_task, cpython_try_task(walk), RW_PYTHON_MOST_FRAMES)
RW_PYTHON_LOOP(rw_python_list_awaiters, cpython_awaiter_step(walk), RW_PYTHON_MOST_FRAMES)

#ifdef __aarch64__
static __always_inline int rw_python_try_size(struct rw_python_state* state, __u32 index) {
  const __u64 size = CPYTHON_SMALLEST_THREAD + 16 * index;
  if (!cpython_is_thread(&state->walk, state->walk.tls_base - size)) return 0;
  state->thread_size = size;
  return 1;
}

RW_PYTHON_LOOP(rw_python_find_size, rw_python_try_size((struct rw_python_state*)walk, index),
               CPYTHON_THREAD_SIZES)
#endif

static __always_inline void rw_python_find_self(struct rw_python_state* state, __u64 tls_base) {
  struct cpython_walk* walk = &state->walk;
  walk->self = walk->tls_base = tls_base;
#ifdef __aarch64__
  const int is_known = walk->plan.thread_size != CPYTHON_UNKNOWN_SIZE;
  if (!is_known && !cpython_is_thread(walk, tls_base - state->thread_size)) rw_python_find_size(0);
  walk->self -= is_known ? walk->plan.thread_size : state->thread_size;
#endif
}

// Python's threads run on the C library's stacks, and so do greenlets.
#define rw_cpython_stack_end rw_no_stack_end

static __always_inline void rw_cpython_collect(struct rw_capture* capture, const struct rw_plan* plan,
                                               __u64 sp) {
  struct rw_python_state* state = rw_python_state();
  if (!state) return;
  struct cpython_walk* walk = &state->walk;
  walk->plan = *(const struct cpython_plan*)plan->words;
  state->generation = plan->generation;
  state->batch.piece = capture->sample.piece;
  state->batch.piece.type = RW_PAYLOAD;
  state->pid = capture->sample.pid;
  state->steps = state->pieces = state->failed = state->count = 0;
  rw_python_find_self(state, capture->sample.tls_base);
  cpython_start_search(walk);
  rw_python_find_thread(0);
  if (!walk->thread) return;

  cpython_start(walk);
  __u64 is_done = rw_python_list_frames(0);
  if (is_done && cpython_start_task_search(walk, sp) && rw_python_find_task(0) && walk->future)
    is_done = rw_python_list_awaiters(0);
  cpython_finish(walk, !is_done);
  rw_python_flush(state);

  capture->sample.pieces += state->pieces;
  capture->runtime_cost += state->steps * RW_PYTHON_STEP_COST;
  // A uprobe's program can be preempted by another run, which takes over the state. Both samples are then
  // lost.
  state->failed |= state->batch.piece.time != capture->sample.piece.time;
  capture->failed |= state->failed;
}
