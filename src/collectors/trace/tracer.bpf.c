// SPDX-License-Identifier: MIT OR GPL-2.0-only
// Traces system calls, tracepoints and probes. A run loads only the programs that it needs.
#include "collectors/trace/probes.bpf.h"
#include "collectors/trace/syscalls.bpf.h"

char LICENSE[] SEC("license") = "Dual MIT/GPL";

SEC("tp_btf/task_newtask")
int on_new_task(__u64* arguments) {
  // Its return from the fork is its parent's call.
  rw_note_new_task((const struct task_struct*)arguments[0], RW_CALL_SKIPPED,
                   rw_tracer_config.holds_children ? RW_NEWBORN : 0);
  return 0;
}
