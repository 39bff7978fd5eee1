// SPDX-License-Identifier: MIT OR GPL-2.0-only
// rw_cookie(context) gives the number that the probe or tracepoint was attached with.
#pragma once

#include "bpf/portable.bpf.h"

#ifdef RW_BASELINE
// Each probe has a program of its own, from capture/probe_program.cc, which puts the number here and jumps to
// ours. These kernels let nothing else that has a cookie run on the CPU meanwhile.
struct {
  __uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
  __uint(max_entries, 1);
  __type(key, __u32);
  __type(value, __u64);
} rw_cookies SEC(".maps");

static __always_inline __u64 rw_cookie(const void* context __attribute__((unused))) {
  const __u32 zero = 0;
  const __u64* cookie = bpf_map_lookup_elem(&rw_cookies, &zero);
  return cookie ? *cookie : 0;
}
#else
#define rw_cookie(context) bpf_get_attach_cookie((void*)(context))
#endif
