#include "analysis/tally.h"

#include <algorithm>

#include "model/mean_periods.h"

namespace rootward {
namespace {

constexpr u8 kTalliedFlags = Sample::joined | Sample::runnable;

// All that tells the rows of one event apart, but the stack.
bool has_same_context(const Sample& left, const Sample& right) {
  return left.thread == right.thread && left.labels == right.labels && left.end == right.end &&
         ((left.flags ^ right.flags) & kTalliedFlags) == 0;
}

// The same and the event, as a key.
std::array<u32, 3> context_of(const Sample& sample) {
  return {sample.thread, sample.labels,
          u32{sample.event} << 16 | static_cast<u32>(sample.end) << 8 | (sample.flags & kTalliedFlags)};
}

// The rest of a call that was counted elsewhere, in a fork's parent or a fiber's first turn, is no call.
u64 counted_duration(const Sample& sample) { return sample.count != 0 ? sample.duration : 0; }

void add_to_sums(Sample& row, const Sample& sample) {
  row.count += sample.count;
  row.value = static_cast<i64>(static_cast<u64>(row.value) + static_cast<u64>(sample.value));
  row.duration += counted_duration(sample);
}

[[gnu::always_inline]] inline void prefetch_row(const Sample& row) {
  __builtin_prefetch(&row.count);
  __builtin_prefetch(&row.labels);
}

}  // namespace

Weight natural_weight(const Event& event) {
  const bool is_timed = event.kind == EventKind::off_cpu || event.kind == EventKind::calls;
  return is_timed || event.unit == Unit::bytes ? Weight::value : Weight::count;
}

void Tally::add(const Sample& sample) {
  add_to_totals(sample);
  add_to_row(sample);
}

// Each loop starts the loads of one step for all samples, and the next finds their memory in the cache.
void Tally::add_all(std::span<const Sample> samples) {
  constexpr std::size_t kAtOnce = 64;
  while (!samples.empty()) {
    const std::span<const Sample> batch = samples.first(std::min(samples.size(), kAtOnce));
    samples = samples.subspan(batch.size());
    std::array<u32, kAtOnce> rows{};
    for (std::size_t i = 0; i < batch.size(); ++i) {
      [[maybe_unused]] const volatile u32 depth = profile_.stacks.depth(batch[i].stack);
      if (batch[i].event == indexed_event_ && batch[i].stack < first_rows_.size())
        rows[i] = first_rows_[batch[i].stack];
    }
    for (std::size_t i = 0; i < batch.size(); ++i) {
      if (rows[i] != 0) prefetch_row(events_[indexed_event_].samples[rows[i] - 1]);
      add_to_totals(batch[i]);
    }

    std::array<std::pair<std::size_t, u64>, kAtOnce> others;
    std::size_t other_count = 0;
    for (std::size_t i = 0; i < batch.size(); ++i) {
      if (rows[i] != 0 && has_same_context(events_[indexed_event_].samples[rows[i] - 1], batch[i])) continue;
      rows[i] = 0;
      if (const u32* context = contexts_.find(context_of(batch[i])))
        others[other_count++] = {i, pair_key(*context, batch[i].stack)};
    }
    for (const auto& [i, key] : std::span(others).first(other_count))
      if (const u32* row = other_rows_.find(key)) rows[i] = *row;
    for (const auto& [i, key] : std::span(others).first(other_count))
      if (rows[i] != 0) prefetch_row(events_[batch[i].event].samples[rows[i] - 1]);

    for (std::size_t i = 0; i < batch.size(); ++i) {
      const Sample& sample = batch[i];
      if (rows[i] == 0 || profile_.events[sample.event].kind == EventKind::calls)
        add_to_row(sample);
      else
        add_to_sums(events_[sample.event].samples[rows[i] - 1], sample);
    }
  }
}

void Tally::add_to_totals(const Sample& sample) {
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
}

void Tally::add_to_row(const Sample& sample) {
  EventTotals& totals = events_[sample.event];
  const u64 duration = counted_duration(sample);
  u32& row = row_of(sample);
  if (row == 0) {
    totals.samples.push_back(sample);
    totals.samples.back().flags = (sample.flags & kTalliedFlags) | Sample::summed;
    totals.samples.back().duration = duration;
    row = totals.samples.size();
  } else {
    add_to_sums(totals.samples[row - 1], sample);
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
    if (row == 0 || has_same_context(events_[sample.event].samples[row - 1], sample)) return row;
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
