// How much CPU time a thread's next sample stands for, where ticks come by the wall clock.
//
// A tick that finds the thread runnable counts for the share of such time in which it has lately had a CPU.
// Counting the CPU time since the last sample instead would give the end of each burst to the next one. The
// thread's own clock then corrects, a little at each tick, what chance has left out or added.
#pragma once

#include "os/task_stat.h"

namespace rootward {

class ThreadWeight {
 public:
  // `before` is what the thread had used when we came.
  ThreadWeight(u64 period, const SchedulerTimes& before)
      : period_(static_cast<double>(period)), last_(before) {}

  // A tick, which stands for `interval` nanoseconds, has found the thread runnable.
  void add_tick(const SchedulerTimes& times, u64 interval);

  // How many periods a sample would stand for now. It is the first once `phase` of a period, from 0 to 1, is
  // due.
  u64 periods_due(double phase) const;
  void take(u64 periods) { due_ -= static_cast<double>(periods) * period_; }

  // Takes the periods that lie too far back for the next sample to stand for them. That sample is not
  // expected before `spacing` periods are due.
  u64 take_missed(u64 spacing);

  // In nanoseconds: what it has used, and later samples will stand for.
  double owed() const { return correction_ + due_; }

 private:
  double period_;
  double step_ = 0;  // The larger of the period and the last interval.
  SchedulerTimes last_;
  double lately_ran_ = 0;
  double lately_waited_ = 0;
  double still_waiting_ = 0;
  double due_ = 0;
  double correction_ = 0;  // What its clock shows beyond what the ticks have counted.
};

}  // namespace rootward
