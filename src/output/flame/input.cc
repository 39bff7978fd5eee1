#include "output/flame/input.h"

#include <algorithm>
#include <cmath>
#include <tuple>

#include "model/mean_periods.h"

namespace rootward {
namespace {

constexpr u64 kFinestTimeSlots = 8192;

// A box cannot be narrower than nothing.
double drawable_weight(double weight) { return std::isfinite(weight) && weight > 0 ? weight : 0; }

auto identity_of(const FlameInput::Record& record) {
  return std::tie(record.event, record.thread, record.stack, record.end, record.flags);
}

}  // namespace

void FlameInput::add(const Sample& sample) {
  quality_.add(sample, profile);
  const bool is_wait = profile.events[sample.event].kind == EventKind::off_cpu;
  const u64 duration = is_wait && sample.value > 0 ? std::min<u64>(sample.value, ~sample.time) : 0;
  if (sample.time != 0) {
    first_time_ = std::min(first_time_, sample.time);
    last_time_ =
        std::max(last_time_, sample.time + std::max(duration, std::min(sample.duration, ~sample.time)));
  }
  if (sample.count < 0) profile.note("Samples with a negative weight are not drawn.");
  records_.push_back({sample.time, duration, drawable_weight(sample.count),
                      drawable_weight(static_cast<double>(sample.value)), sample.stack, sample.thread,
                      sample.event, sample.end,
                      static_cast<u8>(sample.flags & (Sample::joined | Sample::runnable))});
  if (records_.size() >= limit_) add_up_neighbours();
}

void FlameInput::weigh_by_period(const MeanPeriods& periods) {
  for (Record& record : records_)
    record.count = periods.weighted_count(record.event, record.count, record.value);
}

void FlameInput::add_up_neighbours() {
  std::sort(records_.begin(), records_.end(), [](const Record& a, const Record& b) {
    return identity_of(a) != identity_of(b) ? identity_of(a) < identity_of(b) : a.time < b.time;
  });
  const u64 span = last_time() - first_time();
  resolution_ = std::max(resolution_, span / kFinestTimeSlots + 1);
  for (;; resolution_ *= 2) {
    std::size_t kept = 0;
    for (std::size_t i = 1; i < records_.size(); ++i) {
      const Record& next = records_[i];
      Record& last = records_[kept];
      if (identity_of(last) != identity_of(next) || last.time / resolution_ != next.time / resolution_) {
        records_[++kept] = next;
        continue;
      }
      last.count += next.count;
      last.value += next.value;
      if (next.duration != 0) last.duration = std::max(last.duration, next.time - last.time + next.duration);
    }
    records_.resize(kept + 1);
    // A timeline of fewer slots would be of no use.
    if (records_.size() <= limit_ / 2 || resolution_ > span / 256) break;
  }
  limit_ = std::max(limit_, 2 * records_.size());
}

}  // namespace rootward
