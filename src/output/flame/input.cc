#include "output/flame/input.h"

#include <algorithm>
#include <cmath>
#include <tuple>

#include "analysis/sample_time.h"
#include "model/mean_periods.h"

namespace rootward {
namespace {

constexpr u64 kFinestTimeSlots = 8192;

// A box cannot be narrower than nothing.
double drawable_weight(double weight) { return std::isfinite(weight) && weight > 0 ? weight : 0; }

// The record that counts a call lasts longer than those of its own time, so they are not added up.
auto identity_of(const FlameInput::Record& record) {
  return std::tuple(record.event, record.thread, record.stack, record.end, record.flags, record.count == 0);
}

}  // namespace

void FlameInput::add(const Sample& sample) {
  quality_.add(sample, profile);
  const Event& event = profile.events[sample.event];
  const u64 length = length_of(sample, event);
  if (sample.time != 0) {
    first_time_ = std::min(first_time_, sample.time);
    last_time_ = std::max(last_time_, sample.time + length);
  }
  if (sample.count < 0) profile.note("Samples with a negative weight are not drawn.");
  Record record{sample.time,
                length,
                drawable_weight(sample.count),
                drawable_weight(static_cast<double>(sample.value)),
                sample.stack,
                sample.thread,
                sample.event,
                sample.end,
                static_cast<u8>(sample.flags & (Sample::joined | Sample::runnable))};
  if (event.kind == EventKind::calls && length != 0) {
    for (const flame::SelfTime::Stretch& stretch : self_time_.stretches_of(profile, sample, length)) {
      record.value = 0;
      if (stretch.weight <= 0) continue;
      Record& part = records_.emplace_back(record);
      part.time = stretch.start;
      part.duration = stretch.end - stretch.start;
      part.count = 0;
      part.value = stretch.weight;
    }
  }
  records_.push_back(record);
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
