// SPDX-License-Identifier: MIT OR GPL-2.0-only
// What the Go runtime and its capture.bpf.h tell each other. Also compiled as C.
#pragma once

#include <linux/types.h>

enum { rw_go_tag = 0x676f676f };

struct go_plan {
  __u64 m_goroutine;    // The offset of m.curg.
  __u64 m_vdso_sp;      // The offset of m.vdsoSP.
  __s64 tls_offset;     // Of the current g, from the TLS base.
  __u64 tls_offset_at;  // In a shared library: where the dynamic loader stores that offset.
  __u64 has_cgo;
  __u64 g_saved_lr;        // The offset of g.sched.lr, on a processor that has a link register.
  __u64 g_labels;          // The offset of g.labels; 0 if the program cannot set any.
  __u64 labels_are_a_map;  // Before Go 1.24. Since then they are a list of keys and values.
};

// Offsets in runtime.g, which starts with its stack's bounds. The saved pc follows the saved sp.
enum { GO_G_M = 48, GO_G_SAVED_SP = 56 };

// How much is copied of a thread that C started, whose stack's end the runtime may not know.
enum { GO_FOREIGN_STACK = 32 << 10 };

// A map of strings, as it was before Go 1.24. Its header starts with the number of entries. The second byte
// at GO_MAP_ORDER is the logarithm of the number of buckets.
enum { GO_MAP_ORDER = 8, GO_MAP_BUCKETS = 16, GO_MAP_OLD = 24, GO_MAP_SIZE = 32 };

// A bucket has a byte for each slot, the keys, the values, and the address of one more bucket.
enum { GO_BUCKET_SLOTS = 8, GO_BUCKET_SIZE = 272 };

// How much of a goroutine's labels is read. A map of that order holds 26.
enum { GO_MOST_LABELS = 32, GO_LARGEST_MAP_ORDER = 2, GO_LONGEST_LABEL = 256 };

// The payload: where the thread last left its two stacks.
struct go_thread {
  __u64 system_sp;
  __u64 goroutine;  // 0 while the thread runs none.
  __u64 goroutine_sp;
  __u64 goroutine_pc;
  __u64 goroutine_lr;
  __u64 labels;  // What they point to is among the sample's memory.
};
