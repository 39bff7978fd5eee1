// SPDX-License-Identifier: MIT OR GPL-2.0-only
// What the toy runtime and its capture.bpf.h tell each other. Also compiled as C.
#pragma once

#include <linux/types.h>

enum { rw_toy_tag = 0x746f7921, TOY_MOST_CALLS = 4 };

struct toy_plan {
  __u64 calls;  // The address of the interpreter's struct toy_calls.
};

// The payload. Each word points to the name of an active function, newest first, or is 0.
struct toy_calls {
  __u64 names[TOY_MOST_CALLS];
};

struct toy_tasks {
  struct toy_calls tasks[4];
};
