#include "analysis/tally.h"

#include <algorithm>

#include "model/mean_periods.h"

namespace rootward {
namespace {

constexpr u8 kTalliedFlags = Sample::joined | Sample::runnable;

// All that tells rows apart, but the stack.
std::array<u32, 3> context_of(const Sample& sample) {
  return {sample.thread, sample.labels,
          u32{sample.event} << 16 | static_cast<u32>(sample.end) << 8 | (sample.flags & kTalliedFlags)};
}

}  // namespace

Weight natural_weight(const Event& event) {
  const bool is_timed = event.kind == EventKind::off_cpu || event.kind == EventKind::calls;
  return is_timed || event.unit == Unit::bytes ? Weight::value : Weight::count;
}

void Tally::add(const Sample& sample) {
  if (sample.event >= events_.size()) events_.resize(sample.event + 1);
  EventTotals& totals = events_[sample.event];
  totals.quality.add(sample, profile_);
  totals.count += sample.count;
  totals.value += static_cast<double>(sample.value);
  if ((sample.flags & Sample::synthesized) != 0)
    ++synthesized_;
  else
    quality_.add(sample, profile_);
  if (sample.time != 0) {
    first_time_ = first_time_ == 0 ? sample.time : std::min(first_time_, sample.time);
    last_time_ = std::max(last_time_, sample.time + sample.duration);
  }

  // The rest of a call that was counted elsewhere, in a fork's parent or a fiber's first turn, is no call.
  const u64 duration = sample.count != 0 ? sample.duration : 0;
  u32& row = row_of(sample);
  if (row == 0) {
    totals.samples.push_back(sample);
    totals.samples.back().flags = (sample.flags & kTalliedFlags) | Sample::summed;
    totals.samples.back().duration = duration;
    row = totals.samples.size();
  } else {
    Sample& sum = totals.samples[row - 1];
    sum.count += sample.count;
    sum.value = static_cast<i64>(static_cast<u64>(sum.value) + static_cast<u64>(sample.value));
    sum.duration += duration;
  }
  if (profile_.events[sample.event].kind != EventKind::calls) return;
  totals.longest.resize(totals.samples.size());
  totals.longest[row - 1] = std::max(totals.longest[row - 1], duration);
}

void Tally::weigh_by_period(const MeanPeriods& periods) {
  for (EventTotals& totals : events_) {
    for (Sample& row : totals.samples) {
      const double count = periods.weighted_count(row.event, row.count, static_cast<double>(row.value));
      // The weighted counts of the real samples add up to their number, as before.
      if (row.end == StackEnd::not_sampled) totals.count += count - row.count;
      row.count = count;
    }
  }
}

u32& Tally::row_of(const Sample& sample) {
  if (first_rows_.empty()) indexed_event_ = sample.event;
  if (sample.event == indexed_event_) {
    if (sample.stack >= first_rows_.size()) first_rows_.resize(profile_.stacks.size());
    u32& row = first_rows_[sample.stack];
    if (row == 0 || context_of(events_[sample.event].samples[row - 1]) == context_of(sample)) return row;
  }
  const auto [context, is_new] = contexts_.insert(context_of(sample));
  if (is_new) *context = contexts_.size();
  return other_rows_[pair_key(*context, sample.stack)];
}

EventId Tally::first_event() const {
  if (put_first_) return *put_first_;
  for (std::size_t event = 0; event < events_.size(); ++event)
    if (!events_[event].samples.empty()) return static_cast<EventId>(event);
  return 0;
}

}  // namespace rootward
