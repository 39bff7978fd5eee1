#include "collectors/cpu/thread_weight.h"

#include <algorithm>
#include <cmath>

namespace rootward {
namespace {

// The clock of a running thread advances only at the scheduler's ticks.
constexpr double kClockLag = 2e6;
constexpr double kStepsToCorrect = 12;
constexpr double kMostStepsCarried = 12;

}  // namespace

void ThreadWeight::set_clock(u64 clock, u64 interval) {
  if (clock > clock_) correction_ += static_cast<double>(clock - clock_);
  clock_ = clock;
  interval_ = static_cast<double>(interval);
  step_ = std::max({period_, interval_, kClockLag});
}

void ThreadWeight::count_tick() {
  // The clock includes most of this tick's time already.
  const double included = std::min(interval_, static_cast<double>(clock_));
  const double error = std::min((correction_ - included) / step_, kMostStepsCarried);
  counted_ = error < -kMostStepsCarried ? 0 : interval_ * std::exp(error / kStepsToCorrect);
  due_ += counted_;
  correction_ -= counted_;
}

void ThreadWeight::take_back_tick() {
  due_ -= counted_;
  correction_ += std::exchange(counted_, 0);
}

u64 ThreadWeight::periods_due(double phase) const {
  return static_cast<u64>(std::max(0.0, due_ / period_ + 1 - phase));
}

u64 ThreadWeight::take_beyond(double& amount, double limit) const {
  const double periods = std::floor(std::max(0.0, amount - limit) / period_);
  amount -= periods * period_;
  return static_cast<u64>(periods);
}

u64 ThreadWeight::take_owed() {
  correction_ += std::exchange(due_, 0);
  return take_beyond(correction_, 0);
}

u64 ThreadWeight::take_missed(u64 spacing) {
  const double limit = kMostStepsCarried * step_;
  return take_beyond(correction_, limit) + take_beyond(due_, limit + static_cast<double>(spacing) * period_);
}

bool ThreadWeight::is_far_behind() const { return correction_ > 0.75 * kMostStepsCarried * step_; }

}  // namespace rootward
