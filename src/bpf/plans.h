// SPDX-License-Identifier: MIT OR GPL-2.0-only
// What the runtimes and their parts of the BPF program say to each other. Also compiled as C.
//
// A plan tells the BPF part what to copy, and a payload is what it copied. Both carry their
// runtime's tag, a number other than 0 that no other runtime uses.
#pragma once

#include <linux/types.h>

enum { RW_PLAN_WORDS = 16, RW_MOST_PLANS = 4, RW_FIRST_PROCESSES = 512 };

struct rw_plan {
  __u32 tag;         // 0 in a free slot.
  __u32 pid;         // If not 0, it holds only for this process.
  __u64 generation;  // Changes when the recorder has forgotten the payloads that it was sent.
  __u64 words[RW_PLAN_WORDS];
};

struct rw_plans {
  struct rw_plan slots[RW_MOST_PLANS];
};

// What the recorder has learned about one process.
struct rw_process {
  struct rw_plans plans;
  __u64 open_stack_bound;  // How much to copy of a stack whose end is unknown.
};

// An executable file. The device is left out, since stat reports another one than the kernel's
// inode holds on overlayfs and btrfs. A plan that meets the wrong program finds nothing to copy.
struct rw_program {
  __u64 inode;
  __u64 size;
};

// A sample's payload is a series of these, each followed by its bytes.
struct rw_payload {
  __u32 tag;
  __u32 size;
};
