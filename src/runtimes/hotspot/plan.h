// SPDX-License-Identifier: MIT OR GPL-2.0-only
// What the HotSpot runtime and its capture.bpf.h tell each other. Also compiled as C.
#pragma once

#include <linux/types.h>

enum { rw_hotspot_tag = 0x6a617661 };

// How a field refers to an object.
enum java_references {
  JAVA_WIDE,
  JAVA_NARROW,
  JAVA_Z_SINGLE,       // ZGC with one generation: the address has a colour in its high bits.
  JAVA_Z_GENERATIONS,  // ZGC with two: the colour lies below the address.
};

// All zeros until the JVM has started, and where it has no virtual threads. The narrow members are offsets.
struct java_plan {
  __u64 narrow_base;
  __u64 collector;    // The address of the CollectedHeap.
  __u64 chunk_class;  // As an object's header names StackChunk.

  __u64 z_colour_at;    // Where the collector keeps the good colour, or with one generation the bad ones.
  __u64 z_offset_mask;  // The bits of an address that count from the heap's start.
  __u64 z_tables[2];    // For each generation, the young one first: a ZForwarding* for each granule.

  __s32 thread;        // Of the JavaThread*, from the TLS base.
  __u16 thread_entry;  // Of the ContinuationEntry*, in the JavaThread.
  __u16 thread_object;
  __u16 carried;  // Of Thread.cont.
  __u16 continuation_parent;
  __u16 continuation_tail;
  __u16 chunk_parent;
  __u16 chunk_size;
  __u16 chunk_sp;
  __u16 chunk_bottom;     // Older releases lack it, and have the next one.
  __u16 chunk_arguments;  // How many words lie beyond the bottom.
  __u16 chunk_stack;
  __u16 is_collecting;
  __u16 collections;
  __u16 z_page_start;  // These four are of a ZForwarding.
  __u16 z_alignment;
  __u16 z_length;
  __u16 z_entries;

  __u8 references;  // One of java_references.
  __u8 narrow_shift;
  __u8 z_granule_shift;
  __u8 has_forwarding_headers;  // The collector moves objects while the program runs, as Shenandoah does.

  // The class is the header's word at this offset, shifted left and then right.
  __u8 class_at;
  __u8 class_left;
  __u8 class_right;
};

// The payload of a thread that carries a continuation is a java_mount, and then a java_chunk for each chunk
// that has frames, the newest first. The collector's state is copied after the chunks.
struct java_mount {
  __u64 entry;        // The stack pointer of Continuation.enterSpecial.
  __u64 collections;  // Before the chunks were read.
};

// The frames in a StackChunk, from the frame pointer and return address below the newest.
struct java_chunk {
  __u64 start;
  __u64 end;
};

#define JAVA_COLLECTING (~0ULL)
#define JAVA_FRAME_RECORD 16
#define JAVA_COLLECTOR_BYTES 256

// An entry lies on its thread's stack, which is smaller than this.
#define JAVA_LARGEST_STACK (1ULL << 31)
