// SPDX-License-Identifier: MIT OR GPL-2.0-only
// Sending a hit: its arguments, what they point to, and its stack.
#pragma once

#include "bpf/pairs.bpf.h"
#include "bpf/watch.bpf.h"
#include "collectors/trace/tracer_wire.h"

const volatile struct rw_tracer_config rw_tracer_config SEC(".rodata.own");

struct {
  __uint(type, BPF_MAP_TYPE_ARRAY);
  __uint(max_entries, 1);  // Set by the loader.
  __type(key, __u32);
  __type(value, struct rw_site);
} rw_sites SEC(".maps");

struct {
  __uint(type, BPF_MAP_TYPE_ARRAY);
  __uint(max_entries, RW_COUNTERS);
  __type(key, __u32);
  __type(value, __u64);
} rw_counters SEC(".maps");

static __always_inline void rw_count(__u32 counter) {
  __u64* count = bpf_map_lookup_elem(&rw_counters, &counter);
  if (count) rw_atomic_add(count, 1);
}

static __always_inline const struct rw_site* rw_site_at(__u32 index) {
  const struct rw_site* site = bpf_map_lookup_elem(&rw_sites, &index);
  return site && site->is_traced ? site : 0;
}

static __always_inline __u64 rw_origin_word(__u32 site, __u32 phase) {
  return __builtin_bit_cast(__u64, ((struct rw_origin){.site = site, .phase = phase}));
}

static __always_inline struct rw_detail* rw_begin_detail(struct rw_capture* capture, __u32 slot,
                                                         __u64 capacity) {
  struct rw_bytes* bytes = rw_begin_bytes(capture, RW_DETAIL, sizeof(struct rw_detail) + capacity);
  if (!bytes) return 0;
  struct rw_detail* detail = (struct rw_detail*)(bytes + 1);
  detail->slot = slot;
  return detail;
}

static __always_inline void rw_end_detail(struct rw_capture* capture, struct rw_detail* detail, __u32 size) {
  detail->size = size;
  rw_end_bytes(capture, (struct rw_bytes*)detail - 1, sizeof *detail + size);
}

// The functions that send what an argument points to take only numbers, so that every verifier checks them
// once. They return -1 if the ring is full, and else twice the number of pieces, plus 1 if the memory could
// not be read.
#define RW_ONE_PIECE 2
#define RW_UNREAD 1

// Takes such a result, and returns whether the memory is missing.
static __always_inline int rw_add_pointee(struct rw_capture* capture, int sent) {
  rw_add_pieces(capture, sent >> 1);
  return sent & RW_UNREAD;
}

// 0 if the string needs more room.
static __always_inline int rw_try_string(__u32 global_tid, __u64 time, __u32 slot, __u64 address,
                                         int in_kernel, int capacity) {
  struct rw_bytes* bytes = rw_reserve_bytes(global_tid, time, RW_DETAIL, sizeof(struct rw_detail) + capacity);
  if (!bytes) return -1;
  struct rw_detail* detail = (struct rw_detail*)(bytes + 1);
  int size = in_kernel ? bpf_probe_read_kernel_str(detail + 1, capacity, (void*)address)
                       : bpf_probe_read_user_str(detail + 1, capacity, (void*)address);
  if (size == capacity && capacity < RW_MOST_TEXT) {
    bpf_ringbuf_discard(bytes, BPF_RB_NO_WAKEUP);
    return 0;
  }
  if (size < 0) size = 0;
  *detail = (struct rw_detail){slot, size};
  rw_submit_bytes(bytes, sizeof *detail + size);
  return RW_ONE_PIECE + (size ? 0 : RW_UNREAD);
}

__noinline int rw_send_string(__u32 global_tid, __u64 time, __u32 slot, __u64 address, int in_kernel) {
  const int sent = rw_try_string(global_tid, time, slot, address, in_kernel, 192);
  return sent ? sent : rw_try_string(global_tid, time, slot, address, in_kernel, RW_MOST_TEXT);
}

__noinline int rw_send_strings(__u32 global_tid, __u64 time, __u32 slot, __u64 address) {
  int index = 0;
  // One more than is shown, which tells that the list goes on.
  for (; index <= RW_MOST_STRINGS; index++) {
    __u64 string;
    if (bpf_probe_read_user(&string, sizeof string, (__u64*)address + index))
      return index * RW_ONE_PIECE + RW_UNREAD;
    if (!string) break;
    if (rw_send_string(global_tid, time, slot, string, 0) < 0) return -1;
  }
  return index * RW_ONE_PIECE;
}

__noinline int rw_send_buffer(__u32 global_tid, __u64 time, __u32 slot, __u64 address, __u64 size) {
  struct rw_bytes* bytes =
      rw_reserve_bytes(global_tid, time, RW_DETAIL, sizeof(struct rw_detail) + RW_MOST_BYTES);
  if (!bytes) return -1;
  struct rw_detail* detail = (struct rw_detail*)(bytes + 1);
  if (size > RW_MOST_BYTES) size = RW_MOST_BYTES;
  const long failure = bpf_probe_read_user(detail + 1, size, (void*)address);
  *detail = (struct rw_detail){slot, failure ? 0 : size};
  rw_submit_bytes(bytes, sizeof *detail + detail->size);
  return RW_ONE_PIECE + (failure ? RW_UNREAD : 0);
}

RW_TAKES_POINTERS __u64 rw_operand_value(const struct rw_capture* capture, const struct rw_site* site,
                                         __u64 index) {
  if (!capture || !site || index >= RW_MOST_ARGUMENTS || index >= site->operand_count) return 0;
  const struct rw_operand* operand = &site->operands[index];
  __u64 base = operand->base, scaled = operand->index, size = operand->memory_size;
  // Keeps the compiler from testing other copies than those that it uses.
  asm volatile("" : "+r"(base), "+r"(scaled), "+r"(size));
  __u64 address = operand->displacement;
  if (base < RW_REGISTER_WORDS) address += capture->sample.registers[base];
  if (scaled < RW_REGISTER_WORDS) address += capture->sample.registers[scaled] << operand->scale;
  if (!size || size > sizeof(__u64)) return address;
  __u64 value = 0;
  bpf_probe_read_user(&value, size, (void*)address);
  return value;
}

RW_TAKES_POINTERS int rw_read_arguments(const struct rw_capture* capture, const struct rw_site* site,
                                        struct rw_arguments* arguments) {
  if (!arguments) return 0;
  for (int index = 0; index < RW_MOST_ARGUMENTS; index++)
    arguments->words[index] = rw_operand_value(capture, site, index);
  return 0;
}

#define RW_INPUTS 1
#define RW_OUTPUTS 2

// Returns whether an input could not be read. A page that is not present will be by the call's end.
RW_TAKES_POINTERS int rw_fetch(struct rw_capture* capture, const struct rw_site* site,
                               const struct rw_arguments* arguments, __u64 index, int which) {
  if (!capture || !site || !arguments || index >= RW_MOST_ARGUMENTS) return 0;
  const __u32 fetch = site->operands[index].fetch;
  const __u64 address = arguments->words[index];
  const __s64 result = capture->sample.value;
  if (!fetch || !address || !(which & (fetch < RW_FETCH_RESULT ? RW_INPUTS : RW_OUTPUTS))) return 0;
  const __u32 tid = capture->sample.piece.global_tid;
  const __u64 time = capture->sample.piece.time;
  if (fetch >= RW_FETCH_RESULT) {
    const __u64 size = fetch == RW_FETCH_RESULT ? result : sizeof(__u64);
    if (result >= 0) rw_add_pointee(capture, rw_send_buffer(tid, time, index, address, size));
    return 0;
  }
  if (fetch == RW_FETCH_STRINGS) return rw_add_pointee(capture, rw_send_strings(tid, time, index, address));
  if (fetch == RW_FETCH_TWO_WORDS || fetch == RW_FETCH_BYTES) {
    const __u64 size =
        fetch == RW_FETCH_BYTES ? rw_operand_value(capture, site, index + 1) : 2 * sizeof(__u64);
    return rw_add_pointee(capture, rw_send_buffer(tid, time, index, address, size));
  }
  const int in_kernel = fetch == RW_FETCH_KERNEL_STRING && (__s64)address < 0;
  return rw_add_pointee(capture, rw_send_string(tid, time, index, address, in_kernel));
}

// `saved` is from the call's entry, or null to read the registers. Returns whether an input is missing.
RW_TAKES_POINTERS int rw_send_words(struct rw_capture* capture, const struct rw_site* site,
                                    const struct rw_arguments* saved, int which) {
  if (!capture || !site) return 0;
  struct rw_arguments arguments = {};
  if (saved)
    arguments = *saved;
  else
    rw_read_arguments(capture, site, &arguments);
  struct rw_detail* detail = rw_begin_detail(capture, RW_ARGUMENTS_SLOT, sizeof arguments);
  if (!detail) return 0;
  *(struct rw_arguments*)(detail + 1) = arguments;
  rw_end_detail(capture, detail, sizeof arguments);
  int is_missing = 0;
  for (int index = 0; index < RW_MOST_ARGUMENTS && index < site->operand_count; index++)
    is_missing |= rw_fetch(capture, site, &arguments, index, which);
  return is_missing;
}

// The same for the arguments of site number `index` that are in the registers.
__noinline int rw_send_arguments(rw_handle handle, __u32 index, int which) {
  return rw_send_words(rw_capture_of(handle), rw_site_at(index), 0, which);
}

// `context` is null where the kernel's frames would only be those of tracing.
static __always_inline void rw_send_stack(struct rw_capture* capture, void* context) {
  struct rw_stack stack;
  rw_find_stack(capture, &stack);
  if (context) rw_send_kernel_frames(capture, context);
  rw_send_user_side(capture, &stack);
}

// The calls whose entries were not sent.
struct rw_call_key {
  __u32 global_tid;
  __u32 site;
  __u64 sp;
};

struct {
  __uint(type, BPF_MAP_TYPE_LRU_HASH);
  __uint(max_entries, 1);  // Set by the loader.
  __type(key, struct rw_call_key);
  __type(value, struct rw_arguments);
} rw_calls SEC(".maps");

static const struct rw_arguments rw_no_arguments = {};

__noinline int rw_save_call(rw_handle handle, __u32 index, __u64 sp, __u64 function) {
  const struct rw_capture* capture = rw_capture_of(handle);
  if (!capture) return 0;
  const struct rw_call_key key = {capture->sample.piece.global_tid, index, sp};
  bpf_map_update_elem(&rw_calls, &key, &rw_no_arguments, BPF_ANY);
  struct rw_arguments* saved = bpf_map_lookup_elem(&rw_calls, &key);
  if (!saved) return 0;
  rw_read_arguments(capture, rw_site_at(index), saved);
  saved->function = function;
  saved->start = bpf_ktime_get_ns();
  return 0;
}

// Sends the arguments that were saved at the call's entry, unless it was too quick or there is no room.
__noinline int rw_send_saved_call(rw_handle handle, __u32 index, __u64 sp) {
  struct rw_capture* capture = rw_capture_of(handle);
  if (!capture) return 0;
  const struct rw_call_key key = {capture->sample.piece.global_tid, index, sp};
  const struct rw_arguments* saved = bpf_map_lookup_elem(&rw_calls, &key);
  const __u64 duration = saved ? capture->sample.piece.time - saved->start : 0;
  const int is_sent = duration >= rw_tracer_config.least_duration && rw_has_room();
  // A system call leaves its arguments in the registers, and a function does not.
  if (is_sent && (saved || index < RW_SYSCALLS))
    rw_send_words(capture, rw_site_at(index), saved, RW_INPUTS | RW_OUTPUTS);
  if (saved) bpf_map_delete_elem(&rw_calls, &key);
  capture->sample.event = rw_origin_word(index, RW_WHOLE_CALL);
  return is_sent;
}
