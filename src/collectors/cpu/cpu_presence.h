// Tells whether a runnable thread was on a CPU at a tick.
//
// One that was only waiting for a CPU stands where it was woken or preempted, and system calls that wake
// others or read a clock are such places far beyond their share of the time.
#pragma once

#include "os/task_stat.h"

namespace rootward {

class CpuPresence {
 public:
  enum Verdict : u8 {
    off,
    on,
    unsure,
    crowded,  // It waits for a CPU most of the time. So then do we, and cannot catch it on one.
  };

  CpuPresence(i32 pid, i32 tid) : tid_(tid), schedstat_(pid, tid, "schedstat") {}

  // Its CPU time in nanoseconds; 0 if the kernel does not say.
  u64 read_clock() { return (times_ = SchedulerTimes::read(schedstat_)).ran; }

  // Without stopping it. If it last ran on the CPU that we have, we may have taken that from it.
  // `doubts_counts` where the kernel's counts may be wrong.
  Verdict look(bool shares_our_cpu, bool doubts_counts);
  u64 clock() const { return times_.ran; }

 private:
  bool is_crowded_since(const SchedulerTimes& before);

  i32 tid_;
  TaskFile schedstat_;
  SchedulerTimes times_;
  Verdict verdict_ = unsure;
  bool doubts_counts_ = false;
  double lately_ran_ = 0;
  double lately_waited_ = 0;
};

}  // namespace rootward
