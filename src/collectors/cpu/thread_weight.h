// How much CPU time a thread's next sample stands for, where ticks come by the wall clock.
//
// A tick that finds the thread on a CPU counts for its interval. Counting the CPU time since the last sample
// instead would give the end of each burst to the next one. The thread's own clock then corrects, a little at
// each tick, what chance has left out or added.
#pragma once

#include <utility>

#include "base/bytes.h"

namespace rootward {

// Times are in nanoseconds.
class ThreadWeight {
 public:
  // `clock` is the CPU time that the thread had used when we came.
  ThreadWeight(u64 period, u64 clock) : period_(static_cast<double>(period)), clock_(clock) {}

  // At each tick that finds the thread runnable. The tick stands for `interval`.
  void set_clock(u64 clock, u64 interval);

  // The thread is on a CPU at this tick, or may be.
  void count_tick();

  // For when it turns out not to have been.
  void take_back_tick();

  // Where ticks tell nothing: all that its clock shows is due.
  void count_clock() { due_ += std::exchange(correction_, 0); }

  // How many periods a sample would stand for now. The first counts once `phase` of it, from 0 to 1, is due.
  u64 periods_due(double phase) const;
  void take(u64 periods) { due_ -= static_cast<double>(periods) * period_; }

  // Takes all the whole periods that it is owed, where it can get no sample.
  u64 take_owed();

  // Takes the periods that lie too far back for the next sample to stand for them. That sample is not
  // expected before `spacing` periods are due.
  u64 take_missed(u64 spacing);

  // What it has used, and later samples will stand for.
  double owed() const { return correction_ + due_; }

  // Whether ticks have found it less often than chance is likely to explain.
  bool is_far_behind() const;

 private:
  u64 take_beyond(double& amount, double limit) const;

  double period_;
  u64 clock_;
  double interval_ = 0;
  double step_ =
      0;  // The scale of chance: the period, the interval or the clock's lag, whichever is largest.
  double counted_ = 0;  // For the last tick.
  double due_ = 0;
  double correction_ = 0;  // What its clock shows beyond what the ticks have counted.
};

}  // namespace rootward
