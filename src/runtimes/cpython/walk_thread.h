// SPDX-License-Identifier: MIT OR GPL-2.0-only
// The steps that find a thread's state, whether or not it holds the GIL. The interpreter keeps it under a
// pthread key, or from 3.15 in a thread-local variable. The state is known by its thread id.
#pragma once

// Whether glibc's description of a thread lies at `self`.
CPYTHON_INLINE int cpython_is_thread(struct cpython_walk* walk, __u64 self) {
  const __u64 pointer = self + walk->plan.thread_keys;
  return cpython_word(walk, pointer) == pointer - CPYTHON_FIRST_KEYS_BYTES;
}

CPYTHON_INLINE void cpython_start_search(struct cpython_walk* walk) {
  const struct cpython_plan* plan = &walk->plan;
  walk->thread = 0;
  if (!plan->tls_words) {
    cpython_read(walk, walk->keys, sizeof walk->keys, cpython_word(walk, walk->self + plan->thread_keys));
    return;
  }
  // glibc keeps the table's length in the entry before it, and musl in its first.
  walk->tls_table = cpython_word(walk, walk->tls_base + plan->tls_table);
  walk->tls_modules = cpython_word(walk, walk->tls_table - (plan->entry_words == 2 ? 16 : 0));
}

// Tries place number `index`, which is below CPYTHON_TLS_TRIES. Returns 1 once the search is over.
CPYTHON_INLINE int cpython_try_place(struct cpython_walk* walk, __u32 index) {
  const struct cpython_plan* plan = &walk->plan;
  const __u32 words = plan->tls_words;
  __u64 value = 0;
  if (words) {
    const __u64 module = 1 + index / words;
    if (module > walk->tls_modules) return 1;
    const __u64 block = cpython_word(walk, walk->tls_table + 8 * module * plan->entry_words);
    if ((__s64)block > 0) value = cpython_word(walk, block + plan->tls_offset + 8 * (__u64)(index % words));
  } else {
    if (index >= CPYTHON_THREAD_KEYS) return 1;
    value = walk->keys[((index + 1) * plan->entry_words - 1) % CPYTHON_KEY_WORDS];
  }
  if (!value || cpython_word(walk, value + plan->thread_id) != walk->self) return 0;
  walk->thread = value;
  return 1;
}
