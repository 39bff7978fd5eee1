#include "model/mean_periods.h"

#include <algorithm>
#include <cmath>

namespace rootward {

void MeanPeriods::add(const Sample& sample, const Event& event) {
  // The values of hits, waits, calls and allocations are sizes, and not periods.
  if (event.kind != EventKind::sampled || event.unit == Unit::bytes) return;
  if (sample.event >= events_.size()) events_.resize(sample.event + 1);
  Sums& sums = events_[sample.event];
  if (sample.end == StackEnd::not_sampled) {
    sums.has_unsampled_time = true;
    return;
  }
  const auto value = static_cast<double>(sample.value);
  sums.count += sample.count;
  sums.value += value;
  sums.has_periods |= std::abs(value - sample.count) > 0.5;
  sums.has_negative_weights |= value < 0 || sample.count < 0;
  if (sample.count <= 0) return;
  sums.shortest = std::min(sums.shortest, value / sample.count);
  sums.longest = std::max(sums.longest, value / sample.count);
}

double MeanPeriods::of(EventId event) const {
  // Periods that a reader has worked out from sums differ by rounding.
  constexpr double kSamePeriod = 1 + 1e-9;
  if (event >= events_.size()) return 0;
  const Sums& sums = events_[event];
  if (!sums.has_periods || sums.has_negative_weights || sums.count <= 0) return 0;
  // Formats without counts keep only the value of unsampled time.
  return sums.longest > sums.shortest * kSamePeriod || sums.has_unsampled_time ? sums.value / sums.count : 0;
}

}  // namespace rootward
