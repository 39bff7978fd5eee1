// How much CPU time the target has used, by other means than its samples.
#pragma once

#include "capture/session.h"

namespace rootward {

class UsedTime {
 public:
  // In nanoseconds since the start, without what a guest's host took away.
  struct Reading {
    u64 total = 0;
    u64 idle = 0;  // Of the total of whole CPUs.
  };

  // Before a launched command is let go.
  static Result<UsedTime> start(const Session& session);

  Reading read();

  // Once a launched command has ended: the time of the processes that were waited for, where that is more
  // than was counted. The kernel stops counting in a set-user-id program, and early in an exit.
  u64 uncounted(const Session& session) const;

 private:
  // The sums of /proc/stat over the target's CPUs.
  struct CpuTimes {
    u64 busy = 0;
    u64 idle = 0;
    u64 stolen = 0;
  };

  CpuTimes read_cpu_times() const;

  std::vector<int> cpus_;
  std::vector<UniqueFd> counters_;
  bool counts_idle_ = false;
  u64 before_exec_ = 0;
  CpuTimes last_times_;
  u64 last_count_ = 0;
  Reading reading_;
};

// That of one process, with its threads that have ended. Nothing once it has been waited for.
std::optional<u64> process_cpu_time(i32 pid);

}  // namespace rootward
