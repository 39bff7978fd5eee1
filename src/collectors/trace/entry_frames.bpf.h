// SPDX-License-Identifier: MIT OR GPL-2.0-only
// Before Linux 5.16 the kernel cannot unwind its stack from a return probe. The callers are the same as at
// the function's entry, so they are kept from there.
#pragma once

#include "collectors/trace/hit.bpf.h"

#ifdef RW_BASELINE
struct rw_frames {
  __s64 size;
  __u64 addresses[RW_MOST_KERNEL_FRAMES + 1];  // The function's own comes first.
};

struct {
  __uint(type, BPF_MAP_TYPE_LRU_HASH);
  __uint(max_entries, 1);  // Set by the loader.
  __type(key, struct rw_call_key);
  __type(value, struct rw_frames);
} rw_entry_frames SEC(".maps");

static const struct rw_frames rw_no_frames = {};

static __always_inline void rw_keep_entry_frames(const struct rw_call_key* call, void* context) {
  if (!rw_config.with_kernel_frames) return;
  bpf_map_update_elem(&rw_entry_frames, call, &rw_no_frames, BPF_ANY);
  struct rw_frames* frames = bpf_map_lookup_elem(&rw_entry_frames, call);
  if (frames) frames->size = bpf_get_stack(context, frames->addresses, sizeof frames->addresses, 0);
}

// False if none were kept.
static __always_inline int rw_send_entry_frames(struct rw_capture* capture, const struct rw_call_key* call) {
  const struct rw_frames* frames = bpf_map_lookup_elem(&rw_entry_frames, call);
  if (!frames || frames->size <= 0) return 0;
  struct rw_bytes* callers = rw_begin_bytes(capture, RW_KERNEL, RW_MOST_KERNEL_FRAMES * sizeof(__u64));
  if (!callers) return 1;
  bpf_probe_read_kernel(callers + 1, RW_MOST_KERNEL_FRAMES * sizeof(__u64), frames->addresses + 1);
  rw_end_bytes(capture, callers, frames->size - sizeof(__u64));
  return 1;
}

#define rw_forget_entry_frames(call) bpf_map_delete_elem(&rw_entry_frames, call)
#else
#define rw_keep_entry_frames(call, context) ((void)(call))
#define rw_send_entry_frames(capture, call) 0
#define rw_forget_entry_frames(call) ((void)(call))
#endif
