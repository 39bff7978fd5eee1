// SPDX-License-Identifier: MIT OR GPL-2.0-only
// The state of a walk over Python's objects. Its steps are in the files walk_*.h. The BPF program takes them
// at a sample, and the recorder for a thread or task that stands still. The loops around the steps are the
// includer's, because BPF has its own kind.
//
// The includer defines the functions that are declared here. It also defines CPYTHON_OUTLINE(name), which
// makes
// `__u64 name(walk, __u64 argument)` from `name_body`, so that the verifier checks that body only once.
#pragma once

// The BPF program has no call depth to spare.
#define CPYTHON_INLINE static inline __attribute__((always_inline))

enum { CPYTHON_CONTENT_WORDS = 24 };

// NOLINTNEXTLINE(readability-identifier-naming): this is C.
struct cpython_walk {
  struct cpython_plan plan;
  __u64 tls_base;
  __u64 self;  // What pthread_self() gives.
  __u64 thread;
  __u64 tls_table;
  __u64 tls_modules;

  __u64 frame;
  __u64 frames;  // How many have been appended.
  __u64 cframe;
  __u64 outer_frame;  // In 3.11: the newest frame of the loop before the present one.
  __u64 milestone;
  __u64 last_file;
  __u64 last_file_digest;
  __u64 unreadable;  // An address at which the walk broke off.

  __u64 coroutine;  // The oldest that the thread is running.
  __u64 coroutine_frames;
  __u64 place;  // On the C stack, where its task is looked for.
  __u64 tries_left;
  __u64 task_coroutine;  // The offset of that field.
  __u64 future;
  __u64 callbacks_seen;
  __u64 awaitable;
  __u64 moves;

  __u64 keys[CPYTHON_KEY_WORDS];
  __u64 frame_words[CPYTHON_FRAME_WORDS];
  __u64 code[CPYTHON_CODE_WORDS];
  __u64 content[CPYTHON_CONTENT_WORDS];
};

// A word of the process, or 0.
CPYTHON_INLINE __u64 cpython_word(struct cpython_walk* walk, __u64 address);

// 0 on success; otherwise `to` is filled with zeros.
CPYTHON_INLINE long cpython_read(struct cpython_walk* walk, void* to, __u64 size, __u64 address);

// What cpython_stamp() gives, which the includer may remember.
CPYTHON_INLINE __u64 cpython_code_stamp(struct cpython_walk* walk, __u64 code);

CPYTHON_INLINE void cpython_append(struct cpython_walk* walk, __u64 address, __u64 stamp, __s32 position,
                                   __u32 is_suspended);

CPYTHON_INLINE void cpython_mark(struct cpython_walk* walk, __s32 kind, __u64 address) {
  cpython_append(walk, address, 0, kind, 0);
}

// Brent's cycle detection: a circular list returns to the item that was saved at a power of two.
CPYTHON_INLINE int cpython_is_circling(struct cpython_walk* walk, __u64 index, __u64 item) {
  if (index != 0 && item == walk->milestone) return 1;
  if ((index & (index - 1)) == 0) walk->milestone = item;
  return 0;
}

// Gives 1, with which a step ends its loop.
CPYTHON_INLINE int cpython_break_off(struct cpython_walk* walk, __u64 address) {
  walk->unreadable = address | 1;
  return 1;
}

CPYTHON_INLINE void cpython_finish(struct cpython_walk* walk, int is_full) {
  cpython_mark(walk,
               walk->unreadable ? CPYTHON_BROKEN
               : is_full        ? CPYTHON_FULL
                                : CPYTHON_END,
               walk->unreadable & ~1ULL);
}
