#include "model/mean_periods.h"

#include <algorithm>
#include <cmath>

namespace rootward {

inline void MeanPeriods::Sums::add(const Sample& sample) {
  if (sample.end == StackEnd::not_sampled) {
    has_unsampled_time = true;
    return;
  }
  const auto period = static_cast<double>(sample.value);
  count += sample.count;
  value += period;
  has_periods = has_periods || std::abs(period - sample.count) > 0.5;
  if (period < 0 || sample.count < 0) has_negative_weights = true;
  if (sample.count <= 0) return;
  shortest = std::min(shortest, period / sample.count);
  longest = std::max(longest, period / sample.count);
}

void MeanPeriods::add_all(std::span<const Sample> samples, std::span<const Event> events) {
  if (events_.size() < events.size()) events_.resize(events.size());
  for (auto next = samples.begin(); next != samples.end();) {
    const EventId id = next->event;
    Sums sums = events_[id];
    for (; next != samples.end() && next->event == id; ++next) sums.add(*next);
    // The values of hits, waits, calls and allocations are sizes, and not periods.
    if (events[id].kind == EventKind::sampled && events[id].unit != Unit::bytes) events_[id] = sums;
  }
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
