// SPDX-License-Identifier: MIT OR GPL-2.0-only
// The steps that list a thread's Python frames.
#pragma once

enum { CPYTHON_GENERATORS_FRAME = 1, CPYTHON_ENTRY_FRAME = 3 };  // A frame's owner.

CPYTHON_INLINE long cpython_read_frame(struct cpython_walk* walk, __u64 frame) {
  if (walk->plan.minor < 11) return cpython_read(walk, walk->frame_words, CPYTHON_FRAME_OBJECT_BYTES, frame);
  return cpython_read(walk, walk->frame_words, CPYTHON_FRAME_BYTES, frame);
}

// A field of the frame that was read last. The caller cuts it to its size.
CPYTHON_INLINE __u64 cpython_field(const struct cpython_walk* walk, __u32 offset) {
  return walk->frame_words[offset / 8 % CPYTHON_FRAME_WORDS] >> offset % 8 * 8;
}

// From 3.14, references in a frame have tags.
CPYTHON_INLINE __u64 cpython_untagged(__u64 reference) { return reference & ~7ULL; }

CPYTHON_INLINE __u64 cpython_frame_code(const struct cpython_walk* walk) {
  return cpython_untagged(cpython_field(walk, walk->plan.frame_code));
}

// Negative in a frame that has not started.
CPYTHON_INLINE __s32 cpython_position(struct cpython_walk* walk) {
  const struct cpython_plan* plan = &walk->plan;
  const __u64 instruction = cpython_field(walk, plan->frame_instruction);
  if (plan->minor < 11) return (__s32)(plan->minor == 10 ? 2 * instruction : instruction);
  const __u64 code = cpython_frame_code(walk);
  const __u64 copy = plan->frame_copy ? (__u32)cpython_field(walk, plan->frame_copy) : 0;
  if (!copy) return (__s32)(instruction - code - plan->code_instructions);
  return (__s32)(instruction -
                 cpython_word(walk, cpython_word(walk, code + plan->code_copies) + 8 + 8 * copy));
}

// Before 3.11: the state of the frame that was read last, as 3.10 has it.
CPYTHON_INLINE __s64 cpython_frame_object_state(const struct cpython_walk* walk) {
  const struct cpython_plan* plan = &walk->plan;
  const __s8 state = (__s8)cpython_field(walk, plan->frame_state);
  if (plan->minor == 10) return state;
  if (state) return plan->running_state;
  return plan->created_state + ((__s32)cpython_field(walk, plan->frame_instruction) >= 0);
}

// Whether the frame that was read last may be one that throw() passes through before 3.11. In 3.10 that is
// marked as running, but still has the count of its values, which a loop would have set to -1.
CPYTHON_INLINE __u32 cpython_is_suspended(const struct cpython_walk* walk) {
  const struct cpython_plan* plan = &walk->plan;
  if (plan->minor > 10 || !cpython_field(walk, plan->frame_generator)) return 0;
  const __s64 state = cpython_frame_object_state(walk);
  return state == plan->created_state + 1 || (plan->minor == 10 && state == plan->running_state &&
                                              (__s32)cpython_field(walk, plan->frame_top) >= 0);
}

// Appends the frame that was read last.
CPYTHON_INLINE __u64 cpython_append_frame(struct cpython_walk* walk, __u32 is_suspended) {
  const __u64 code = cpython_frame_code(walk);
  const __s32 position = cpython_position(walk);
  cpython_append(walk, code, cpython_code_stamp(walk, code), position < 0 ? 0 : position, is_suspended);
  return code;
}

// A _PyCFrame of 3.11 has its loop's newest frame at 8, and the one before it at 16.
CPYTHON_INLINE void cpython_enter_cframe(struct cpython_walk* walk, __u64 cframe) {
  walk->cframe = cframe;
  const __u64 outer = cpython_word(walk, cframe + 16);
  walk->outer_frame = outer ? cpython_word(walk, outer + 8) : 0;
}

CPYTHON_INLINE void cpython_start(struct cpython_walk* walk) {
  walk->last_file = walk->last_file_digest = 0;
  walk->frames = walk->unreadable = walk->coroutine = walk->place = 0;
  walk->frame = cpython_word(walk, walk->thread + walk->plan.thread_frame);
  if (walk->plan.minor == 11) {
    cpython_enter_cframe(walk, walk->frame);
    walk->frame = cpython_word(walk, walk->cframe + 8);
  } else if (walk->plan.minor == 12) {
    walk->frame = cpython_word(walk, walk->frame);
  }
  cpython_mark(walk, CPYTHON_START, walk->frame);
}

CPYTHON_INLINE void cpython_end_loop(struct cpython_walk* walk, __u64 anchor) {
  cpython_mark(walk, CPYTHON_LOOP, anchor);
  if (walk->coroutine && !walk->place) walk->place = anchor;
}

CPYTHON_INLINE void cpython_note_coroutine(struct cpython_walk* walk, __u64 frame, __u64 code) {
  const struct cpython_plan* plan = &walk->plan;
  const __u64 coroutine_flags = 0x180;
  const __u64 generator = plan->minor < 11 ? cpython_field(walk, plan->frame_generator)
                          : (__u8)cpython_field(walk, plan->frame_owner) == CPYTHON_GENERATORS_FRAME
                              ? frame - plan->generator_frame
                              : 0;
  if (!generator || !(cpython_word(walk, code + plan->code_flags) & coroutine_flags)) return;
  walk->coroutine = generator;
  walk->coroutine_frames = walk->frames;
  walk->place = 0;
}

// Appends frame number `index`, in one record or two. Returns 1 if there is none.
CPYTHON_INLINE int cpython_step(struct cpython_walk* walk, __u32 index) {
  const struct cpython_plan* plan = &walk->plan;
  const __u64 frame = walk->frame;
  if (!frame) return 1;
  if (cpython_is_circling(walk, index, frame) || cpython_read_frame(walk, frame) != 0)
    return cpython_break_off(walk, frame);
  walk->frame = cpython_field(walk, plan->frame_previous);
  // Such a frame runs no code of the user's. It is on the C stack, but for one that ends the list from 3.15.
  if (plan->minor > 11 && (__u8)cpython_field(walk, plan->frame_owner) >= CPYTHON_ENTRY_FRAME) {
    if (plan->minor < 15 || frame - walk->thread > 2ULL * plan->thread_bytes) cpython_end_loop(walk, frame);
    return 0;
  }
  const __u64 code = cpython_append_frame(walk, cpython_is_suspended(walk));
  walk->frames++;
  cpython_note_coroutine(walk, frame, code);
  // The flag is_entry would not do: throw() links in a generator that still has it from its last run.
  if (plan->minor == 11 && walk->frame == walk->outer_frame) {
    cpython_end_loop(walk, walk->cframe);
    cpython_enter_cframe(walk, cpython_word(walk, walk->cframe + 16));
  }
  return 0;
}
