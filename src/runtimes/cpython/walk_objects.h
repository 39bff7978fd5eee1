// SPDX-License-Identifier: MIT OR GPL-2.0-only
// Telling objects apart. A plan has no addresses, so types are known by their names.
#pragma once

// Eight characters as a word.
#define CPYTHON_TEXT(text)                                                                      \
  ((__u64)(text)[0] | (__u64)(text)[1] << 8 | (__u64)(text)[2] << 16 | (__u64)(text)[3] << 24 | \
   (__u64)(text)[4] << 32 | (__u64)(text)[5] << 40 | (__u64)(text)[6] << 48 | (__u64)(text)[7] << 56)

// After a type's header.
enum {
  CPYTHON_TYPE_NAME = 8,
  CPYTHON_TYPE_FLAGS = 152,
  CPYTHON_TYPE_BASE = 240,
  CPYTHON_IS_HEAP_TYPE = 1 << 9
};

// `first` and `second` are the first 16 bytes from the start of a type's name.
CPYTHON_INLINE __u64 cpython_kind_named(__u64 first, __u64 second) {
  if (first == CPYTHON_TEXT("_asyncio"))
    return second << 16 == CPYTHON_TEXT(".Task\0\0\0") << 16 ? CPYTHON_TASK
           : second == CPYTHON_TEXT(".Future\0")             ? CPYTHON_FUTURE
           : second == CPYTHON_TEXT(".FutureI")              ? CPYTHON_FUTURE_ITERATOR
                                                             : CPYTHON_OTHER;
  if (first == CPYTHON_TEXT("coroutin")) return (__u16)second == 'e' ? CPYTHON_COROUTINE : CPYTHON_WRAPPER;
  if (first == CPYTHON_TEXT("async_ge"))
    return second == CPYTHON_TEXT("nerator\0") ? CPYTHON_COROUTINE : CPYTHON_WRAPPER;
  if (first == CPYTHON_TEXT("anext_aw")) return CPYTHON_WRAPPER;
  if (first == CPYTHON_TEXT("generato") && (__u16)second == 'r') return CPYTHON_GENERATOR;
  if (first == CPYTHON_TEXT("builtin_")) return CPYTHON_BUILTIN;
  if (first == CPYTHON_TEXT("TaskWake")) return CPYTHON_TASK_WAKEUP;
  if (first == CPYTHON_TEXT("function") && (__u8)second == 0) return CPYTHON_FUNCTION;
  if (first == CPYTHON_TEXT("functool") && second == CPYTHON_TEXT("s.partia")) return CPYTHON_PARTIAL;
  return first << 8 == CPYTHON_TEXT("method\0\0") << 8 ? CPYTHON_METHOD : CPYTHON_OTHER;
}

// Whether any word, such as one on the C stack, points to an object: the type of a metaclass is `type`,
// which is its own, and the highest of a metaclass's flags says that it makes types.
CPYTHON_INLINE int cpython_is_object(struct cpython_walk* walk, __u64 address) {
  const __u64 offset = walk->plan.header - 8;
  const __u64 metaclass = cpython_word(walk, cpython_word(walk, address + offset) + offset);
  const __u64 type = cpython_word(walk, metaclass + offset);
  return type && cpython_word(walk, type + offset) == type &&
         (cpython_word(walk, metaclass + walk->plan.header + CPYTHON_TYPE_FLAGS) >> 31) == 1;
}

// A name that cannot be read breaks the walk off. After a fork, its page is absent until somebody reads it.
CPYTHON_INLINE __u64 cpython_kind_body(struct cpython_walk* walk, __u64 object) {
  const __u64 header = walk->plan.header;
  __u64 type = object ? cpython_word(walk, object + header - 8) : 0;
  for (int depth = 0; type && depth < 4; ++depth) {
    const __u64 name = cpython_word(walk, type + header + CPYTHON_TYPE_NAME);
    const __u64 first = cpython_word(walk, name);
    if (!first) {
      cpython_break_off(walk, name);
      break;
    }
    const __u64 kind = cpython_kind_named(first, cpython_word(walk, name + 8));
    if (kind != CPYTHON_OTHER &&
        (kind < CPYTHON_BUILTIN ||
         !(cpython_word(walk, type + header + CPYTHON_TYPE_FLAGS) & CPYTHON_IS_HEAP_TYPE)))
      return kind;
    type = cpython_word(walk, type + header + CPYTHON_TYPE_BASE);
  }
  return CPYTHON_OTHER;
}

CPYTHON_OUTLINE(cpython_kind)

// Where the attributes of an instance of a plain class lie. Up to 3.13 their order is that of their first
// use.
CPYTHON_INLINE __u64 cpython_attributes(struct cpython_walk* walk, __u64 object) {
  const struct cpython_plan* plan = &walk->plan;
  if (plan->minor > 12) return object + plan->header + 8;
  // Until the instance's dictionary is asked for, 3.11 and 3.12 keep only its values.
  const __u64 dictionary = cpython_word(walk, plan->minor < 11 ? object + 16 : object - 24);
  if (dictionary & 1) return dictionary + 1;
  return cpython_word(walk, dictionary ? dictionary + 40 : object - 32);
}
