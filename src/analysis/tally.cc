#include "analysis/tally.h"

#include <algorithm>

namespace rootward {

Weight natural_weight(const Event& event) {
  const bool is_timed = event.kind == EventKind::off_cpu || event.kind == EventKind::calls;
  return is_timed || event.unit == Unit::bytes ? Weight::value : Weight::count;
}

void Tally::add(const Sample& sample) {
  if (sample.event >= events_.size()) events_.resize(sample.event + 1);
  EventTotals& totals = events_[sample.event];
  totals.quality.add(sample, profile_.stacks);
  totals.count += sample.count;
  totals.value += static_cast<double>(sample.value);
  if ((sample.flags & Sample::synthesized) != 0)
    ++synthesized_;
  else
    quality_.add(sample, profile_.stacks);
  if (sample.time != 0) {
    first_time_ = first_time_ == 0 ? sample.time : std::min(first_time_, sample.time);
    last_time_ = std::max(last_time_, sample.time + sample.duration);
  }

  const u8 joined = sample.flags & Sample::joined;
  const u32 kind = u32{sample.event} << 16 | static_cast<u32>(sample.end) << 8 | joined;
  const auto [context, is_new_context] = contexts_.insert(pair_key(sample.thread, kind));
  if (is_new_context) *context = contexts_.size();
  const auto [row, is_new] = rows_.insert(pair_key(*context, sample.stack));
  if (is_new) {
    *row = totals.samples.size();
    totals.samples.push_back(sample);
    totals.samples.back().flags = joined | Sample::summed;
  } else {
    Sample& sum = totals.samples[*row];
    sum.count += sample.count;
    sum.value = static_cast<i64>(static_cast<u64>(sum.value) + static_cast<u64>(sample.value));
    sum.duration += sample.duration;
  }
  if (profile_.events[sample.event].kind != EventKind::calls) return;
  totals.longest.resize(totals.samples.size());
  totals.longest[*row] = std::max(totals.longest[*row], sample.duration);
}

EventId Tally::first_event() const {
  for (std::size_t event = 0; event < events_.size(); ++event)
    if (!events_[event].samples.empty()) return static_cast<EventId>(event);
  return 0;
}

}  // namespace rootward
