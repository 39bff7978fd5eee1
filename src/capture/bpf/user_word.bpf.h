// SPDX-License-Identifier: MIT OR GPL-2.0-only
#pragma once

#include "capture/bpf/kernel.bpf.h"

// The word at a user address, or 0 if it cannot be read.
__noinline __u64 rw_user_word(__u64 address) {
  __u64 word;
  bpf_probe_read_user(&word, sizeof word, (void*)address);
  return word;
}
