// What a recording watches, and finding the running processes that belong to it.
#pragma once

#include "os/child.h"

namespace rootward {

// Beside any of the others, the command only sets how long the recording lasts.
struct Target {
  bool is_whole_cpus() const { return all_cpus || !cpus.empty() || !cgroup.empty(); }
  bool is_attached() const { return !pids.empty() || !names.empty() || !tids.empty(); }
  bool is_command() const { return !is_attached() && !is_whole_cpus(); }

  Launch launch;
  std::vector<i32> pids;
  std::vector<std::string> names;  // Of processes. find_processes() turns them into pids.
  std::vector<i32> tids;
  bool follows_children = true;
  bool all_cpus = false;
  std::vector<int> cpus;
  std::string cgroup;
  u64 duration = 0;             // In nanoseconds; 0 for no limit.
  bool through_ptrace = false;  // It is watched without any perf event.
};

// Makes `target.pids` the ids of all its processes: those given by id or by name, and their descendants.
// Gives a note if some were left out because we may not watch them.
Result<std::string> find_processes(Target& target);

// Adds the descendants that `pids` lacks, but not this process and its own. Gives how many we may not watch.
std::size_t add_descendants(std::vector<i32>& pids, bool through_ptrace = false);

Result<i32> process_of(i32 tid);

// Whether every process and thread that the target names has ended.
bool has_ended(const Target& target);

}  // namespace rootward
