// SPDX-License-Identifier: MIT OR GPL-2.0-only
// Where a capture is kept while it is sent, since the BPF stack is too small. rw_find_room() gives null if
// there is no room, and rw_give_back() ends its use.
//
// A function that takes a capture's handle, and otherwise only numbers, can be global on every kernel.
#pragma once

#include "bpf/pieces.bpf.h"

#ifdef RW_BASELINE
// These kernels never preempt a program, so one that interrupts another ends first. Their verifiers would
// check the whole program again for each way in which room in a ring might have been reserved.
#define RW_MOST_NESTED_PROGRAMS 8

struct {
  __uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
  __uint(max_entries, RW_MOST_NESTED_PROGRAMS);
  __type(key, __u32);
  __type(value, struct rw_capture);
} rw_rooms SEC(".maps");

struct {
  __uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
  __uint(max_entries, 1);
  __type(key, __u32);
  __type(value, __u32);
} rw_rooms_in_use SEC(".maps");

typedef __u32 rw_handle;

#define rw_handle_of(capture) ((capture)->room)

static __always_inline struct rw_capture* rw_capture_of(rw_handle room) {
  return bpf_map_lookup_elem(&rw_rooms, &room);
}

static __always_inline volatile __u32* rw_room_count(void) {
  const __u32 zero = 0;
  return bpf_map_lookup_elem(&rw_rooms_in_use, &zero);
}

static __always_inline struct rw_capture* rw_find_room(void) {
  volatile __u32* count = rw_room_count();
  if (!count) return 0;
  const __u32 room = *count;
  struct rw_capture* capture = rw_capture_of(room);
  if (!capture) return 0;
  *count = room + 1;
  barrier();
  capture->room = room;
  return capture;
}

static __always_inline void rw_give_back(struct rw_capture* capture) {
  volatile __u32* count = rw_room_count();
  if (count) *count = capture->room;
}
#else
typedef struct rw_capture* rw_handle;

#define rw_handle_of(capture) (capture)
#define rw_capture_of(handle) (handle)

// It is borrowed from the ring. A per-CPU buffer would be unsafe in a uprobe, which can be preempted.
#define rw_find_room() ((struct rw_capture*)rw_reserve(sizeof(struct rw_capture)))

static __always_inline void rw_give_back(struct rw_capture* capture) {
  bpf_ringbuf_discard(capture, BPF_RB_NO_WAKEUP);
}
#endif
