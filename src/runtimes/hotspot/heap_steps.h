// SPDX-License-Identifier: MIT OR GPL-2.0-only
// Following references on the Java heap, as far as a continuation's chunks. It is written once, in C, for the
// BPF program and for heap.cc. The includer defines:
//   java_reader                         a type with a member `plan`
//   java_word(reader, address)          an aligned word of the process, or 0
//   java_follow(reader, slot, is_root)  a call of java_reference(), which BPF makes through a global function
#pragma once

#include "runtimes/hotspot/plan.h"

// ZGC's tables are at most half full.
#define JAVA_MOST_PROBES 32

static __always_inline __u32 java_int(const java_reader* reader __attribute__((unused)), __u64 address) {
  return (__u32)(java_word(reader, address & ~7ULL) >> (address & 7) * 8);
}

// How many collections have begun, or JAVA_COLLECTING while one has stopped the program. Threads in native
// code run on even then, and a reference may lead to the place of another object.
static __always_inline __u64 java_collections(const java_reader* reader) {
  if ((__u8)java_int(reader, reader->plan.collector + reader->plan.is_collecting)) return JAVA_COLLECTING;
  return java_int(reader, reader->plan.collector + reader->plan.collections);
}

static __always_inline __u64 java_class_bits(const java_reader* reader, __u64 object) {
  const struct java_plan* plan = &reader->plan;
  return java_word(reader, object + plan->class_at) << (plan->class_left & 63) >> (plan->class_right & 63);
}

// The ZForwarding of the page that held `address`, or 0 if that generation has not emptied it.
static __always_inline __u64 java_z_page(const java_reader* reader, __u64 table, __u64 address) {
  const struct java_plan* plan = &reader->plan;
  return java_word(reader, table + ((address & plan->z_offset_mask) >> (plan->z_granule_shift & 63)) * 8);
}

// Where the object is now. An entry has a bit that it is in use, 45 of the new offset, and 18 of the
// object's index in its old page. The hash is Thomas Wang's.
static __always_inline __u64 java_z_forward(const java_reader* reader, __u64 page, __u64 address) {
  const struct java_plan* plan = &reader->plan;
  const __u64 within = (address & plan->z_offset_mask) - java_word(reader, page + plan->z_page_start);
  const __u64 index = within >> (java_word(reader, page + plan->z_alignment) & 63);
  const __u64 last = java_word(reader, page + plan->z_length) - 1;
  __u32 hash = (__u32)index * 32767 - 1;
  hash = (hash ^ hash >> 12) * 5;
  hash = (hash ^ hash >> 4) * 2057;
  hash ^= hash >> 16;
#ifdef __bpf__
#pragma nounroll
#endif
  for (__u32 probe = 0; probe < JAVA_MOST_PROBES; probe++) {
    const __u64 entry = java_word(reader, page + plan->z_entries + ((hash + probe) & last) * 8);
    if (!(entry & 1)) return address;
    if (entry >> 46 == index) return (address & ~plan->z_offset_mask) | (entry << 18 >> 19);
  }
  return 0;
}

// Four bits of a colour tell since when the address has been right. One is set, or on aarch64 clear.
static __always_inline __u64 java_z_epoch(__u64 colour) {
#ifdef __aarch64__
  colour = ~colour;
#endif
  return colour >> 12 & 15;
}

// Gives the address, and sets `page` if the object may have been moved since the reference was last used.
static __always_inline __u64 java_z_uncolour(const java_reader* reader, __u64 reference, __u64* page) {
  const struct java_plan* plan = &reader->plan;
  const __u64 epoch = java_z_epoch(reference);
#ifdef __aarch64__
  const __u64 address = reference >> 16;
#else
  const __u64 address = reference >> (13 + (epoch >> 1) - (epoch >> 3));
#endif
  const __u64 good = java_z_epoch(java_word(reader, plan->z_colour_at));
  if (!address || epoch == good) return address;
  // The young generation flips between neighbouring bits, and the old one between the two pairs.
  const __u64 both = epoch | good;
  const int is_old_current = both == 3 || both == 12;
  const int is_young_current = both == 5 || both == 10;
  const int is_between_old_objects = (reference >> 4 & 3) == 3;
  if (is_old_current || !(is_young_current || is_between_old_objects))
    *page = java_z_page(reader, plan->z_tables[0], address);
  if (!is_old_current && !*page) *page = java_z_page(reader, plan->z_tables[1], address);
  return address;
}

// The object that a field refers to, or 0. A root is a slot outside the heap, which is never narrow.
static __always_inline __u64 java_reference(const java_reader* reader, __u64 slot, __u64 is_root) {
  const struct java_plan* plan = &reader->plan;
  __u64 address = java_word(reader, slot & ~7ULL);
  __u64 page = 0;
  if (plan->references == JAVA_Z_GENERATIONS) {
    address = java_z_uncolour(reader, address, &page);
  } else if (plan->references == JAVA_Z_SINGLE) {
    if (address & java_word(reader, plan->z_colour_at))
      page = java_z_page(reader, plan->z_tables[0], address);
  } else if (plan->references == JAVA_NARROW && !is_root) {
    const __u64 narrow = (__u32)(address >> (slot & 7) * 8);
    address = narrow ? plan->narrow_base + (narrow << (plan->narrow_shift & 63)) : 0;
  }
  if (page) return java_z_forward(reader, page, address);
  const __u64 header = address && plan->has_forwarding_headers ? java_word(reader, address) : 0;
  return (header & 3) == 3 ? header & ~3ULL : address;
}

// The newest chunk of the continuation that a JavaThread carries. The entry on the stack names the
// continuation too, but a concurrent collector leaves that stale while the thread is in native code. With
// one continuation inside another, the thread's object may be ahead of its stack, so that gives 0.
static __always_inline __u64 java_carried_chunk(const java_reader* reader, __u64 thread) {
  const struct java_plan* plan = &reader->plan;
  const __u64 object = java_follow(reader, java_word(reader, thread + plan->thread_object), 1);
  const __u64 continuation = java_follow(reader, object + plan->carried, 0);
  if (java_follow(reader, continuation + plan->continuation_parent, 0)) return 0;
  return java_follow(reader, continuation + plan->continuation_tail, 0);
}

// Sets `frames`, which stays empty if the chunk is. Gives the next older chunk; 0 too if this is no chunk.
static __always_inline __u64 java_read_chunk(const java_reader* reader, __u64 chunk,
                                             struct java_chunk* frames) {
  const struct java_plan* plan = &reader->plan;
  frames->start = frames->end = 0;
  if (java_class_bits(reader, chunk) != plan->chunk_class) return 0;
  const __u64 size = java_int(reader, chunk + plan->chunk_size);
  const __u64 sp = java_int(reader, chunk + plan->chunk_sp);
  const __u64 limit = java_int(reader, chunk + (plan->chunk_bottom | plan->chunk_arguments));
  const __u64 bottom = plan->chunk_bottom ? limit : size - limit;
  if (bottom > size) return 0;
  if (sp < bottom) {
    frames->start = chunk + plan->chunk_stack + sp * 8 - JAVA_FRAME_RECORD;
    frames->end = chunk + plan->chunk_stack + bottom * 8;
  }
  return java_follow(reader, chunk + plan->chunk_parent, 0);
}
