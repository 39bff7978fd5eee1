// SPDX-License-Identifier: MIT OR GPL-2.0-only
// What the CPython runtime and its capture.bpf.h tell each other. Also compiled as C.
#pragma once

#include <linux/types.h>

enum { rw_cpython_tag = 0x70797468 };

// Offsets in the C library's and the interpreter's structures. One that a version lacks is 0.
struct cpython_plan {
  __u32 tls_offset;  // From 3.15: the first word in the interpreter's TLS that may point to a thread's state,
  __u16 tls_words;   // and how many there are.
  __s16 tls_table;   // From the TLS base: the pointer to the table of each module's TLS.

  __u16 thread_keys;  // In a thread's description: the pointer to the values of the pthread keys.
  __u16 entry_words;  // The size of an entry among those values, and in that table.
  __u16 thread_size;  // How far below the TLS base the description starts.

  __u16 minor;
  __u16 header;  // The size of PyObject. The length of a string, tuple, list or code object comes next.

  __u16 interpreters;  // In _PyRuntime.
  __u16 interpreter_next;
  __u16 interpreter_modules;
  __u16 interpreter_threads;

  __u16 thread_bytes;
  __u16 thread_id;
  __u16 thread_frame;  // Of the current frame, or in 3.11 and 3.12 of the current _PyCFrame.

  __u16 frame_code;
  __u16 frame_previous;
  __u16 frame_instruction;
  __u16 frame_copy;  // Of the number of the thread's own copy of the instructions.
  __u16 frame_owner;
  __u16 frame_generator;
  __u16 frame_state;
  __u16 frame_values;  // Of its values, or before 3.11 of the pointer to them.
  __u16 frame_top;     // Of the pointer to their end, or from 3.10 to 3.13 of their number.

  __u16 generator_frame;
  __u16 generator_state;
  __s16 created_state;  // The states after this one and before the next are those of a suspended frame.
  __s16 running_state;

  __u16 code_flags;
  __u16 code_first_line;
  __u16 code_version;  // Of a serial number.
  __u16 code_file;
  __u16 code_name;
  __u16 code_lines;
  __u16 code_instructions;  // Of them, or before 3.11 of the pointer to their bytes object.
  __u16 code_copies;

  __u16 text_state_shift;  // The bit at which a string's kind starts in its state.
  __u16 ascii_text;
  __u16 wide_text;
  __u16 tuple_items;
};

enum {
  CPYTHON_FRAME_BYTES = 80,
  CPYTHON_FRAME_OBJECT_BYTES = 120,  // Before 3.11.
  CPYTHON_FRAME_WORDS = 16,          // Room for either, as a power of two.
  CPYTHON_CODE_WORDS = 20,           // The fields that name a code object lie within these.
  CPYTHON_THREAD_KEYS = 32,
  CPYTHON_KEY_WORDS = 2 * CPYTHON_THREAD_KEYS,
  CPYTHON_MOST_TLS_WORDS = 16,
  CPYTHON_TLS_TRIES = 256,
};

// In a string's state, from its kind on.
enum { CPYTHON_TEXT_UNIT = 7, CPYTHON_TEXT_IS_COMPACT = 8, CPYTHON_TEXT_IS_ASCII = 16 };

// glibc's description is known by its pointer to the first keys' values, which lie just before the pointer.
enum {
  CPYTHON_UNKNOWN_SIZE = 1,
  CPYTHON_SMALLEST_THREAD = 0x680,
  CPYTHON_THREAD_SIZES = 48,  // In steps of 16 bytes.
  CPYTHON_FIRST_KEYS_BYTES = 512,
};

// The kinds of object that matter to asyncio.
enum {
  CPYTHON_OTHER,
  CPYTHON_TASK,
  CPYTHON_FUTURE,  // One that is no task.
  CPYTHON_FUTURE_ITERATOR,
  CPYTHON_TASK_WAKEUP,
  CPYTHON_PARTIAL,
  // The rest have static types.
  CPYTHON_BUILTIN,
  CPYTHON_FUNCTION,
  CPYTHON_METHOD,
  CPYTHON_COROUTINE,  // Or an asynchronous generator.
  CPYTHON_GENERATOR,
  CPYTHON_WRAPPER,  // Its first field is what is really awaited.
};

// A task's coroutine lies within these words after its header, at a place that even patch releases have
// moved. The future that it waits for is the word before.
enum { CPYTHON_FIRST_TASK_WORD = 10, CPYTHON_TASK_WORDS = 11 };

// After a future's header: its first callback, and the list of the others.
enum { CPYTHON_FIRST_CALLBACK = 8, CPYTHON_MORE_CALLBACKS = 24 };

// The payload is a list of these: the thread's frames, newest first, and then any awaiting tasks.
struct cpython_record {
  __u64 address;
  __u64 stamp;         // Tells apart the code objects that have had one address.
  __s32 position;      // In a frame: its instruction's offset, from 0 up. Otherwise one of the kinds below.
  __u32 is_suspended;  // Before 3.11: it is in the thread's list, but may have no loop.
};

// A frame has its code object's address and stamp. The other kinds are:
enum {
  CPYTHON_START = -100,  // The address is that of the newest frame.
  CPYTHON_LOOP,     // From 3.11: an evaluation loop's frames end here. The address lies in its native frame.
  CPYTHON_TASKS,    // The thread has no older frames. The address counts those of its running task.
  CPYTHON_AWAITER,  // An awaiting task's frames follow, oldest first.
  CPYTHON_NATIVE_AWAITABLE,  // It stands for whatever frames an extension's awaitable has.
  CPYTHON_END,               // There are no more frames.
  CPYTHON_FULL,              // There are more than the byte budget allows.
  CPYTHON_BROKEN,            // What comes next, at the address, could not be read.
};

static inline __u64 cpython_mix(__u64 hash, __u64 value) {
  hash = (hash ^ value) * 0x9e3779b97f4a7c15ULL;
  return hash ^ hash >> 32;
}

static inline __u64 cpython_code_word(const __u64* code, __u32 offset) {
  __u64 index = offset / 8;
  return index < CPYTHON_CODE_WORDS ? code[index] : 0;
}

static inline __u32 cpython_code_number(const __u64* code, __u32 offset) {
  return (__u32)(cpython_code_word(code, offset) >> offset % 8 * 8);
}
