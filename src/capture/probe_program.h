// Attaching a BPF program to a uprobe, kprobe or tracepoint with a cookie: the recorder's side of
// bpf/cookie.bpf.h.
#pragma once

#include "os/file.h"

namespace rootward {

// The descriptors belong to a BpfObject.
struct ProbeProgram {
  // The program runs for as long as the result is open. It is invalid, with errno set, on failure.
  UniqueFd attach(UniqueFd event, u64 cookie) const;

  int program = -1;

  // Only where the kernel has no cookies of its own.
  int cookies = -1;
  int jump_table = -1;
  bool is_for_tracepoints = false;
};

// A table with `program` as its only entry. It is invalid, with errno set, on failure.
UniqueFd make_jump_table(int program);

}  // namespace rootward
