// What the running kernel's BPF can do, found by asking its verifier, since distributions carry newer BPF in
// older kernels.
#pragma once

#include "base/bytes.h"

namespace rootward {

enum class BpfLevel : u8 {
  refused,      // We lack the right, a filter stops the bpf system call, or the kernel lacks it.
  too_old,      // It lacks some of what Linux 5.10 has.
  locked_down,  // Programs may not read the kernel's memory.
  baseline,     // See bpf/portable.bpf.h.
  full,
};

BpfLevel bpf_level();

// Before Linux 5.11, maps and programs count towards RLIMIT_MEMLOCK. This raises it as far as we may.
void raise_locked_memory_limit();

}  // namespace rootward
