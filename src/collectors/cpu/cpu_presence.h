// Tells whether a runnable thread was on a CPU at a tick.
//
// One that was only waiting for a CPU must get no sample. It stands where it was woken or preempted, and
// system calls that wake others or read a clock are such places far beyond their share of the time.
#pragma once

#include "os/task_stat.h"

namespace rootward {

class CpuPresence {
 public:
  enum Verdict : u8 { off, on, unsure };

  CpuPresence(i32 pid, i32 tid) : tid_(tid), schedstat_(pid, tid, "schedstat") {}

  // Its CPU time in nanoseconds; 0 if the kernel does not say.
  u64 read_clock() const { return SchedulerTimes::read(schedstat_).ran; }

  // Without stopping it. If it last ran on the CPU that we have, we may have taken that from it.
  // `doubts_counts` where the kernel's counts may be wrong.
  Verdict look(bool shares_our_cpu, bool doubts_counts);
  u64 clock() const { return times_.ran; }

 private:
  i32 tid_;
  TaskFile schedstat_;
  SchedulerTimes times_;
  Verdict verdict_ = unsure;
  bool doubts_counts_ = false;
};

}  // namespace rootward
