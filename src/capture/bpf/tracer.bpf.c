// SPDX-License-Identifier: MIT OR GPL-2.0-only
// Traces system calls, tracepoints, probes and waits. A run loads only the programs that it needs.
#include "capture/bpf/probes.bpf.h"
#include "capture/bpf/syscalls.bpf.h"
#include "capture/bpf/waits.bpf.h"

char LICENSE[] SEC("license") = "Dual MIT/GPL";
