// SPDX-License-Identifier: MIT OR GPL-2.0-only
// Process and thread ids as the recorder sees them, so that they agree with perf's records.
#pragma once

#include "bpf/pieces.bpf.h"

// The inode number of the namespace in which every task has the kernel's own ids.
#define RW_ROOT_PID_NAMESPACE 0xeffffffcU

// `address` is that of a struct pid. 0 if the task is outside the recorder's pid namespace.
__noinline int rw_visible_id(__u64 address) {
  const struct pid* pid = (const struct pid*)address;
  const __u32 deepest = BPF_CORE_READ(pid, level);
  const __u64 numbers = address + bpf_core_field_offset(pid->numbers);
  for (__u32 level = 0; level <= 8 && level <= deepest; level++) {
    const struct upid* number =
        (const struct upid*)(numbers + (__u64)level * bpf_core_type_size(struct upid));
    if (BPF_CORE_READ(number, ns, ns.inum) == rw_config.pid_namespace) return BPF_CORE_READ(number, nr);
  }
  return 0;
}
