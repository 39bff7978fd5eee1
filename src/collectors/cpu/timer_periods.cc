#include "collectors/cpu/timer_periods.h"

#include <algorithm>
#include <cmath>

namespace rootward {

// The slower timer's share is a continued fraction of ones and twos. Such numbers are the furthest from all
// simple fractions, so the ticks fall evenly over any loop whose period is a simple fraction of the mean.
std::array<u64, 2> timer_periods(u64 mean_period, bool is_whole_cpu, u32 random) {
  double rest = 0.5;
  for (int term = 0; term < 12; ++term) rest = 1 / (1 + (random >> term & 1) + rest);
  const double share = 1 / ((is_whole_cpu ? 2 : 8) + rest);
  const auto period = [mean_period](double part) {
    return static_cast<u64>(std::llround(std::min(static_cast<double>(mean_period) / part, 0x1p62)));
  };
  return {period(1 - share), period(share)};
}

}  // namespace rootward
