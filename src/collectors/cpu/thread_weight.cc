#include "collectors/cpu/thread_weight.h"

#include <algorithm>
#include <cmath>

namespace rootward {
namespace {

constexpr double kRememberedRunning = 30e6;
constexpr double kMeanClockLag = 2e6;
constexpr double kStepsToCorrect = 8;
constexpr double kMostStepsCarried = 12;

}  // namespace

void ThreadWeight::add_tick(const SchedulerTimes& times, u64 interval) {
  const auto growth = [](u64 now, u64 before) {
    return static_cast<double>(now > before ? now - before : 0);
  };
  const auto length = static_cast<double>(interval);
  const double ran = growth(times.ran, last_.ran);
  lately_ran_ += ran;
  lately_waited_ += growth(times.waited, last_.waited);
  still_waiting_ = times == last_ ? still_waiting_ + length : 0;
  last_ = times;
  if (lately_ran_ > kRememberedRunning) {
    lately_waited_ *= kRememberedRunning / lately_ran_;
    lately_ran_ = kRememberedRunning;
  }

  step_ = std::max({period_, length, kMeanClockLag});
  correction_ += ran;
  if (times.ran + times.turns == 0 || correction_ < -kMostStepsCarried * step_) return;
  const double running = lately_ran_ + kMeanClockLag;
  const double share = running / (running + lately_waited_ + still_waiting_);
  // The clock includes most of this tick's time already.
  const double error = std::min((correction_ - length * share) / step_, kMostStepsCarried);
  const double counted = length * share * std::exp(error / kStepsToCorrect);
  due_ += counted;
  correction_ -= counted;
}

u64 ThreadWeight::periods_due(double phase) const {
  return static_cast<u64>(std::max(0.0, due_ / period_ + 1 - phase));
}

u64 ThreadWeight::take_missed(u64 spacing) {
  const auto take_beyond = [this](double& amount, double limit) {
    const double periods = std::floor(std::max(0.0, amount - limit) / period_);
    amount -= periods * period_;
    return static_cast<u64>(periods);
  };
  const double limit = kMostStepsCarried * step_;
  return take_beyond(correction_, limit) + take_beyond(due_, limit + static_cast<double>(spacing) * period_);
}

}  // namespace rootward
