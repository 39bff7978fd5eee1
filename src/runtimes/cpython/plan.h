// SPDX-License-Identifier: MIT OR GPL-2.0-only
// What the CPython runtime and its capture.bpf.h tell each other. Also compiled as C.
#pragma once

#include <linux/types.h>

enum { rw_cpython_tag = 0x70797468 };

// Offsets in the C library's and the interpreter's structures.
struct cpython_plan {
  __u32 thread_keys;  // In a thread's description: the pointer to the values of the pthread keys.
  __u32 key_words;    // A value is the last word of its entry.
  __u32 thread_size;  // How far below the TLS base the description starts.

  __u32 thread_id;
  __u32 thread_frame;  // Of the current _PyCFrame if there are any, or else of the current frame.
  __u32 has_cframes;
  __u32 cframe_frame;
  __u32 cframe_previous;  // 0 in versions that have entry frames on the C stack.

  __u32 frame_code;
  __u32 frame_previous;
  __u32 frame_instruction;
  __u32 frame_entry;  // Of a byte that is at least `entry_value` in the oldest frame of an evaluation loop.
  __u32 entry_value;

  __u32 code_first_line;
  __u32 code_version;  // 0 if code objects have no serial number.
  __u32 code_file;
  __u32 code_name;
  __u32 code_lines;
  __u32 code_instructions;

  __u32 ascii_text;
  __u32 wide_text;
};

enum {
  CPYTHON_OBJECT_LENGTH = 16,  // Of code, bytes and str alike.
  CPYTHON_FRAME_BYTES = 80,
  CPYTHON_CODE_WORDS = 20,  // Every field of a code object that matters lies within these.
  CPYTHON_NAME_WORDS = 8,
  CPYTHON_THREAD_KEYS = 32,
  CPYTHON_KEY_WORDS = 2 * CPYTHON_THREAD_KEYS,
  CPYTHON_FRAME_WORDS = 16,  // Room for a frame, as a power of two.
};

// glibc's description is known by its pointer to the first keys' values, which lie just before the pointer.
enum {
  CPYTHON_UNKNOWN_SIZE = 1,
  CPYTHON_SMALLEST_THREAD = 0x680,
  CPYTHON_THREAD_SIZES = 48,  // In steps of 16 bytes.
  CPYTHON_FIRST_KEYS_BYTES = 512,
};

// The payload is a list of these, newest frame first.
struct cpython_record {
  __u64 address;
  __u32 stamp;
  __s32 position;  // In a frame: its instruction's offset, from 0 up. Otherwise one of the kinds below.
};

// A frame has its code object's address and stamp. The other kinds are:
enum {
  CPYTHON_START = -100,  // The address is that of the newest frame.
  CPYTHON_LOOP,          // An evaluation loop's frames end here. The address lies in its native frame.
  CPYTHON_END,           // The thread has no older frames.
  CPYTHON_FULL,          // It has more than the byte budget allows.
  CPYTHON_BROKEN,        // The next, at the address, could not be read.
};

static inline __u64 cpython_mix(__u64 hash, __u64 value) {
  hash = (hash ^ value) * 0x9e3779b97f4a7c15ULL;
  return hash ^ hash >> 32;
}

static inline __u64 cpython_code_word(const __u64* code, __u32 offset) {
  __u64 index = offset / 8;
  return index < CPYTHON_CODE_WORDS ? code[index] : 0;
}

// Tells apart the code objects that have had one address. Where they have no
// serial number, `name` is the start of the name, padded with zeros.
static inline __u32 cpython_stamp(const struct cpython_plan* plan, const __u64* code, const __u64* name) {
  __u64 hash = cpython_mix(0, code[CPYTHON_OBJECT_LENGTH / 8]);
  hash = cpython_mix(hash, cpython_code_word(code, plan->code_first_line));
  hash = cpython_mix(hash, cpython_code_word(code, plan->code_file));
  hash = cpython_mix(hash, cpython_code_word(code, plan->code_name));
  hash = cpython_mix(hash, cpython_code_word(code, plan->code_lines));
  if (plan->code_version != 0) return (__u32)cpython_mix(hash, cpython_code_word(code, plan->code_version));
  for (int word = 0; word < CPYTHON_NAME_WORDS; ++word) hash = cpython_mix(hash, name[word]);
  return (__u32)hash;
}
