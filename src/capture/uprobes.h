// Attaching a BPF program to instructions of a file.
#pragma once

#include <vector>

#include "capture/probe_program.h"

struct bpf_program;

namespace rootward {

struct UprobeSite {
  u64 file_offset = 0;
  u64 cookie = 0;            // What rw_cookie() gives the program there.
  u64 semaphore_offset = 0;  // In the file, of a counter that the kernel raises meanwhile; 0 if none.
};

// Whether the kernel attaches many uprobes in one step (Linux 6.6). If not, each
// takes a descriptor, and tens of milliseconds to remove.
bool has_multi_uprobes();

// Whether a return probe would crash a process whose seccomp filter does not allow the uretprobe system
// call. On x86-64 the probe's trampoline makes that call from Linux 6.11 on, and seccomp lets it
// through only from 6.14 on, or with that fix backported.
bool seccomp_breaks_return_probes();

// To be called before a program of section "uprobe" is loaded.
void prepare_for_uprobes(bpf_program* program);

// One that does nothing, to measure a bare probe with.
UniqueFd load_empty_uprobe_program();

struct UprobeTarget {
  std::string path;
  i32 pid = -1;  // Only this process with all its threads, but not its children. -1 for all.
  bool at_return = false;
};

// The probes last until the descriptors are closed. If one fails, none is left.
Result<std::vector<UniqueFd>> attach_uprobes(const ProbeProgram& program, const UprobeTarget& target,
                                             std::span<const UprobeSite> sites);

}  // namespace rootward
