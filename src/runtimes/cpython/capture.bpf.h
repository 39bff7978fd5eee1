// SPDX-License-Identifier: MIT OR GPL-2.0-only
// Lists the thread's Python frames, which live in the heap. The first time that
// it meets a code object it copies that too, with its name, file and line
// table: by the time the recorder looks, the object or the process may be gone.
#pragma once

#include "bpf/payload.bpf.h"
#include "runtimes/cpython/plan.h"

#define RW_PYTHON_BATCH 256
#define RW_PYTHON_RECENT 128
#define RW_PYTHON_SENT_SLOTS 32768
#define RW_PYTHON_LARGEST_OBJECT (64 << 10)

// A frame counts as this much of the byte budget, which is about what it takes of the heap.
#define RW_PYTHON_FRAME_CHARGE 128
#define RW_PYTHON_MOST_FRAMES (rw_config.stack_budget / RW_PYTHON_FRAME_CHARGE)

// Estimates in nanoseconds.
#define RW_PYTHON_FRAME_COST 100

// A walk's state. It is in a map because the verifier then follows a loop's body only once.
struct cpython_walk {
  struct cpython_plan plan;
  __u32 pid;
  __u32 pieces;
  __u32 failed;
  __u32 count;        // Of records in the batch.
  __u64 self;         // What pthread_self() gives.
  __u64 thread_size;  // The last that was found, where the plan does not say.
  __u64 thread;
  __u64 frame;
  __u64 cframe;
  __u64 milestone;
  __u64 generation;
  __u64 keys[CPYTHON_KEY_WORDS];
  __u64 frame_words[CPYTHON_FRAME_WORDS];
  __u64 code[CPYTHON_CODE_WORDS];
  __u64 name[CPYTHON_NAME_WORDS];
  __u64 padded_name[CPYTHON_NAME_WORDS];  // With whatever follows its end.
  // The code objects that a sample has already met, which recursion meets again.
  struct rw_python_recent {
    __u64 address;
    __u64 time;
    __u64 stamp;
  } recent[RW_PYTHON_RECENT];
  struct rw_bytes batch;
  struct rw_payload payload;
  struct cpython_record records[RW_PYTHON_BATCH + 2];
};

struct {
  __uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
  __uint(max_entries, 1);
  __type(key, __u32);
  __type(value, struct cpython_walk);
} rw_python_walks SEC(".maps");

// Hashes of the code objects that have been copied. Two that collide are only copied again.
struct {
  __uint(type, BPF_MAP_TYPE_ARRAY);
  __uint(max_entries, RW_PYTHON_SENT_SLOTS);
  __type(key, __u32);
  __type(value, __u64);
} rw_python_sent SEC(".maps");

static __always_inline struct cpython_walk* rw_python_walk(void) {
  const __u32 zero = 0;
  return bpf_map_lookup_elem(&rw_python_walks, &zero);
}

static __always_inline void cpython_append(struct cpython_walk* walk, __u64 address, __u32 stamp,
                                           __s32 position) {
  __u64 index = walk->count++;
  barrier_var(index);
  if (index < RW_PYTHON_BATCH + 2) walk->records[index] = (struct cpython_record){address, stamp, position};
}

static __always_inline void rw_python_flush(struct cpython_walk* walk) {
  __u64 size = (__u64)walk->count * sizeof(struct cpython_record);
  barrier_var(size);
  if (size > sizeof walk->records) return;
  walk->payload = (struct rw_payload){rw_cpython_tag, size};
  size += sizeof walk->payload;
  walk->batch.size = size;
  walk->failed |= bpf_ringbuf_output(rw_ring(), &walk->batch, sizeof walk->batch + size, BPF_RB_NO_WAKEUP);
  walk->pieces++;
  walk->count = 0;
}

// Adds the start of an object to the sample's memory.
static __always_inline void rw_python_copy(struct cpython_walk* walk, __u64 address, __u64 size) {
  if (size > RW_PYTHON_LARGEST_OBJECT) size = RW_PYTHON_LARGEST_OBJECT;
  const int pieces =
      rw_send_memory(walk->batch.piece.global_tid, walk->batch.piece.time, address & ~(RW_SMALL_BLOCK - 1),
                     (address + size + RW_SMALL_BLOCK - 1) & ~(RW_SMALL_BLOCK - 1));
  walk->failed |= (__u32)pieces >> 31;
  walk->pieces += pieces;
}

static __always_inline void rw_python_copy_field(struct cpython_walk* walk, __u32 offset, __u64 unit) {
  const __u64 object = cpython_code_word(walk->code, offset);
  rw_python_copy(walk, object, walk->plan.wide_text + unit * rw_user_word(object + CPYTHON_OBJECT_LENGTH));
}

// The stamp of a code object, which it copies unless it has done so before.
__noinline __u32 rw_python_meet(__u64 address) {
  struct cpython_walk* walk = rw_python_walk();
  if (!walk) return 0;
  const struct cpython_plan* plan = &walk->plan;
  rw_read_user(walk->code, sizeof walk->code, address);
  if (!plan->code_version) {
    __builtin_memset(walk->name, 0, sizeof walk->name);
    const __u64 text = cpython_code_word(walk->code, plan->code_name) + plan->ascii_text;
    if (rw_read_user(walk->padded_name, sizeof walk->name, text) == 0)
      bpf_probe_read_kernel_str(walk->name, sizeof walk->name, walk->padded_name);
  }
  const __u32 stamp = cpython_stamp(plan, walk->code, walk->name);

  const __u64 hash = cpython_mix(cpython_mix((__u64)walk->pid << 32 ^ walk->generation, stamp), address);
  const __u32 slot = hash % RW_PYTHON_SENT_SLOTS;
  __u64* sent = bpf_map_lookup_elem(&rw_python_sent, &slot);
  if (!sent || *sent == hash) return stamp;
  *sent = hash;
  rw_python_copy(walk, address, sizeof walk->code);
  rw_python_copy_field(walk, plan->code_name, 4);  // A character takes up to four bytes.
  rw_python_copy_field(walk, plan->code_file, 4);
  rw_python_copy_field(walk, plan->code_lines, 1);
  return stamp;
}

static __always_inline __u32 cpython_code_stamp(struct cpython_walk* walk, __u64 code) {
  struct rw_python_recent* recent = &walk->recent[cpython_mix(0, code) % RW_PYTHON_RECENT];
  if (recent->address != code || recent->time != walk->batch.piece.time)
    *recent = (struct rw_python_recent){code, walk->batch.piece.time, rw_python_meet(code)};
  return recent->stamp;
}

#define cpython_word(walk, address) rw_user_word(address)
#define cpython_read(walk, to, size, address) rw_read_user(to, size, address)
#include "runtimes/cpython/walk.h"

// Once the walk is over, this returns how many steps it took.
static __always_inline __u64 rw_python_step(__u32 index, __u64 nothing __attribute__((unused))) {
  struct cpython_walk* walk = rw_python_walk();
  if (!walk || walk->failed || cpython_step(walk, index)) return index + 1;
  if (walk->count >= RW_PYTHON_BATCH) rw_python_flush(walk);
  return 0;
}

RW_DEFINE_LOOP(rw_python_list_frames, rw_python_step, RW_PYTHON_MOST_FRAMES)

static __always_inline __u64 rw_python_try_key(__u32 index, __u64 nothing __attribute__((unused))) {
  struct cpython_walk* walk = rw_python_walk();
  return !walk || cpython_try_key(walk, index);
}

RW_DEFINE_LOOP(rw_python_find_key, rw_python_try_key, CPYTHON_THREAD_KEYS)

#ifdef __aarch64__
// `self` is still the TLS base.
static __always_inline __u64 rw_python_try_size(__u32 index, __u64 nothing __attribute__((unused))) {
  struct cpython_walk* walk = rw_python_walk();
  if (!walk) return 1;
  const __u64 size = CPYTHON_SMALLEST_THREAD + 16 * index;
  if (!cpython_is_thread(walk, walk->self - size)) return 0;
  walk->thread_size = size;
  return 1;
}

RW_DEFINE_LOOP(rw_python_find_size, rw_python_try_size, CPYTHON_THREAD_SIZES)
#endif

static __always_inline void rw_python_find_self(struct cpython_walk* walk, __u64 tls_base) {
  walk->self = tls_base;
#ifdef __aarch64__
  const int is_known = walk->plan.thread_size != CPYTHON_UNKNOWN_SIZE;
  if (!is_known && !cpython_is_thread(walk, tls_base - walk->thread_size)) rw_python_find_size(0);
  walk->self -= is_known ? walk->plan.thread_size : walk->thread_size;
#endif
}

// Python's threads run on the C library's stacks.
#define rw_cpython_stack_end rw_no_stack_end

static __always_inline void rw_cpython_collect(struct rw_capture* capture, const struct rw_plan* plan,
                                               __u64 sp __attribute__((unused))) {
  struct cpython_walk* walk = rw_python_walk();
  if (!walk) return;
  walk->plan = *(const struct cpython_plan*)plan->words;
  walk->generation = plan->generation;
  walk->batch.piece = capture->sample.piece;
  walk->batch.piece.type = RW_PAYLOAD;
  walk->pid = capture->sample.pid;
  rw_python_find_self(walk, capture->sample.tls_base);
  walk->pieces = walk->failed = walk->count = 0;
  cpython_read_keys(walk);
  rw_python_find_key(0);
  if (!walk->thread) return;

  cpython_start(walk);
  const __u64 steps = rw_python_list_frames(0);
  cpython_finish(walk, steps == 0);
  rw_python_flush(walk);

  capture->sample.pieces += walk->pieces;
  capture->runtime_cost += (steps ? steps : RW_PYTHON_MOST_FRAMES) * RW_PYTHON_FRAME_COST;
  // A uprobe's program can be preempted by another run, which takes over the state. Both samples are then
  // lost.
  walk->failed |= walk->batch.piece.time != capture->sample.piece.time;
  capture->failed |= walk->failed;
}
