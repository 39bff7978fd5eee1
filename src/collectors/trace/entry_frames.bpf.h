// SPDX-License-Identifier: MIT OR GPL-2.0-only
// Before Linux 5.16 the kernel cannot unwind its stack from a return probe. The callers are the same as at
// the function's entry, so they are kept from there.
#pragma once

#include "collectors/trace/hit.bpf.h"

#ifdef RW_BASELINE
// The kernel's list starts with the function itself.
#ifdef __aarch64__
#define RW_FIRST_CALLER 0
#else
#define RW_FIRST_CALLER 1
#endif

struct rw_frames {
  __s64 size;  // Of the callers.
  __u64 addresses[RW_MOST_KERNEL_FRAMES + 1];
};

struct {
  __uint(type, BPF_MAP_TYPE_LRU_HASH);
  __uint(max_entries, 1);  // Set by the loader.
  __type(key, struct rw_call_key);
  __type(value, struct rw_frames);
} rw_entry_frames SEC(".maps");

static const struct rw_frames rw_no_frames = {};

static __always_inline void rw_keep_entry_frames(const struct rw_call_key* call, __u64* registers) {
  if (!rw_config.with_kernel_frames) return;
  bpf_map_update_elem(&rw_entry_frames, call, &rw_no_frames, BPF_ANY);
  struct rw_frames* frames = bpf_map_lookup_elem(&rw_entry_frames, call);
  if (!frames) return;
  const __s64 size = bpf_get_stack(registers, frames->addresses, sizeof frames->addresses, 0);
#ifdef __aarch64__
  frames->addresses[0] = registers[RW_LR];  // The direct caller is in no frame record yet.
#endif
  frames->size = size > 0 ? size - RW_FIRST_CALLER * sizeof(__u64) : 0;
}

// False if none were kept.
static __always_inline int rw_send_entry_frames(struct rw_capture* capture, const struct rw_call_key* call) {
  const struct rw_frames* frames = bpf_map_lookup_elem(&rw_entry_frames, call);
  if (!frames || frames->size <= 0) return 0;
  struct rw_bytes* callers = rw_begin_bytes(capture, RW_KERNEL, RW_MOST_KERNEL_FRAMES * sizeof(__u64));
  if (!callers) return 1;
  bpf_probe_read_kernel(callers + 1, RW_MOST_KERNEL_FRAMES * sizeof(__u64),
                        frames->addresses + RW_FIRST_CALLER);
  rw_end_bytes(capture, callers, frames->size);
  return 1;
}

#define rw_forget_entry_frames(call) bpf_map_delete_elem(&rw_entry_frames, call)
#else
#define rw_keep_entry_frames(call, registers) ((void)(call))
#define rw_send_entry_frames(capture, call) 0
#define rw_forget_entry_frames(call) ((void)(call))
#endif
