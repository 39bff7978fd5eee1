// SPDX-License-Identifier: MIT OR GPL-2.0-only
// The steps that list a thread's Python frames. The BPF program takes them at a sample, and the
// recorder for a thread that stands still. The loops around them are the includer's, because BPF
// has its own kind.
//
// The includer defines `struct cpython_walk` and these functions first:
//   __u64 cpython_word(walk, address)             A word of the process, or 0.
//   long  cpython_read(walk, to, size, address)   0 on success; otherwise `to` is filled with zeros.
//   __u32 cpython_code_stamp(walk, code)          The stamp of a code object.
//   void  cpython_append(walk, address, stamp, position)
#pragma once

// The BPF program has no call depth to spare.
#define CPYTHON_INLINE static inline __attribute__((always_inline))

// Whether glibc's description of a thread lies at `self`.
CPYTHON_INLINE int cpython_is_thread(struct cpython_walk* walk, __u64 self) {
  const __u64 pointer = self + walk->plan.thread_keys;
  return cpython_word(walk, pointer) == pointer - CPYTHON_FIRST_KEYS_BYTES;
}

CPYTHON_INLINE void cpython_read_keys(struct cpython_walk* walk) {
  walk->thread = 0;
  cpython_read(walk, walk->keys, sizeof walk->keys, cpython_word(walk, walk->self + walk->plan.thread_keys));
}

// The interpreter keeps each thread's state under a pthread key, whether or not the thread holds
// the GIL. The state is known by its thread id. Returns 1 if key number `index` holds it.
CPYTHON_INLINE int cpython_try_key(struct cpython_walk* walk, __u32 index) {
  const __u64 value = walk->keys[((index + 1) * walk->plan.key_words - 1) % CPYTHON_KEY_WORDS];
  if (!value || cpython_word(walk, value + walk->plan.thread_id) != walk->self) return 0;
  walk->thread = value;
  return 1;
}

CPYTHON_INLINE void cpython_start(struct cpython_walk* walk) {
  walk->frame = walk->cframe = cpython_word(walk, walk->thread + walk->plan.thread_frame);
  if (walk->plan.has_cframes) walk->frame = cpython_word(walk, walk->cframe + walk->plan.cframe_frame);
  cpython_append(walk, walk->frame, 0, CPYTHON_START);
}

CPYTHON_INLINE __u64 cpython_frame_word(const struct cpython_walk* walk, __u32 offset) {
  return walk->frame_words[offset / 8 % CPYTHON_FRAME_WORDS];
}

// Appends frame number `index`, in one record or two. Returns 1 if there is none.
CPYTHON_INLINE int cpython_step(struct cpython_walk* walk, __u32 index) {
  const struct cpython_plan* plan = &walk->plan;
  const __u64 frame = walk->frame;
  // Brent's cycle detection: a circular list returns to the frame that was saved at a power of two.
  if (!frame || (index != 0 && frame == walk->milestone)) return 1;
  if ((index & (index - 1)) == 0) walk->milestone = frame;
  if (cpython_read(walk, walk->frame_words, CPYTHON_FRAME_BYTES, frame) != 0) return 1;
  walk->frame = cpython_frame_word(walk, plan->frame_previous);
  const __u8 entry = (__u8)(cpython_frame_word(walk, plan->frame_entry) >> plan->frame_entry % 8 * 8);
  if (entry >= plan->entry_value && !plan->cframe_previous) {
    cpython_append(walk, frame, 0, CPYTHON_LOOP);  // It is on the C stack, and runs no code of the user's.
    return 0;
  }
  const __u64 code = cpython_frame_word(walk, plan->frame_code) & ~7ULL;  // 3.14 tags references.
  const __s32 offset =
      (__s32)(cpython_frame_word(walk, plan->frame_instruction) - code - plan->code_instructions);
  cpython_append(walk, code, cpython_code_stamp(walk, code), offset < 0 ? 0 : offset);
  if (entry >= plan->entry_value) {
    cpython_append(walk, walk->cframe, 0, CPYTHON_LOOP);
    walk->cframe = cpython_word(walk, walk->cframe + plan->cframe_previous);
  }
  return 0;
}

CPYTHON_INLINE void cpython_finish(struct cpython_walk* walk, int is_full) {
  cpython_append(walk, walk->frame, 0, !walk->frame ? CPYTHON_END : is_full ? CPYTHON_FULL : CPYTHON_BROKEN);
}
