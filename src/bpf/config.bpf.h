// SPDX-License-Identifier: MIT OR GPL-2.0-only
#pragma once

#include "bpf/kernel.bpf.h"
#include "bpf/wire.h"

const volatile struct rw_config rw_config SEC(".rodata.capture");

// From Linux 6.13 on, a probe's program gets a stack for each CPU in place of the thread's, though a uprobe's
// can be preempted by another run, which then overwrites it. The kernel spares a program that has a tail
// call, even one that is never reached.
#ifdef RW_BASELINE
#define rw_stay_on_thread_stack(context)
#else
#define rw_stay_on_thread_stack(context)                                  \
  do {                                                                    \
    if (rw_config.ring_count == 0) bpf_tail_call((void*)(context), 0, 0); \
  } while (0)
#endif
