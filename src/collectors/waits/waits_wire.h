// SPDX-License-Identifier: MIT OR GPL-2.0-only
// What waits.bpf.c and the recorder say to each other, beyond wire.h.
//
// The start of a wait is a sample. Its `event` has these bits, and its `value` is k where one in k stacks is
// being copied.
#pragma once

#include "bpf/wire.h"

enum rw_wait_flag {
  RW_COULD_RUN = 1,  // The thread leaves its CPU, but not to sleep.
  RW_FOUND = 2,      // It was off its CPU already when we came, and its stack is not sent.
};

// Records of their own, each a bare rw_piece.
enum { RW_WAKE = RW_FIRST_OWN_TYPE, RW_RUN };

struct rw_waits_config {
  __u64 copy_share;  // The percentage of a CPU that copying stacks may take; 0 for no limit.
};
