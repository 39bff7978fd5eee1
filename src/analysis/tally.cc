#include "analysis/tally.h"

#include <algorithm>

#include "model/mean_periods.h"

namespace rootward {
namespace {

constexpr u8 kTalliedFlags = Sample::joined | Sample::runnable;

// So many samples wait for memory together.
constexpr std::size_t kTalliedAtOnce = 256;

// All that tells the rows of one event apart, but the stack.
bool has_same_context(const Sample& left, const Sample& right) {
  return left.thread == right.thread && left.labels == right.labels && left.end == right.end &&
         ((left.flags ^ right.flags) & kTalliedFlags) == 0;
}

// Whether a StackQuality can count the two together.
bool are_alike(const Sample& left, const Sample& right) {
  return left.event == right.event && left.end == right.end && left.flags == right.flags &&
         (left.flags & Sample::summed) == 0;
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
  add_to_totals({&sample, 1});
  add_to_row(sample);
}

void Tally::add_all(std::span<const Sample> samples) {
  add_to_totals(samples);
  for (std::size_t at = 0; at < samples.size(); at += kTalliedAtOnce) {
    const std::span<const Sample> batch = samples.subspan(at, std::min(samples.size() - at, kTalliedAtOnce));
    if (has_calls_ || synthesized_ > 0)
      for (const Sample& sample : batch) add_to_row(sample);
    else
      add_to_rows(batch);
  }
}

// Each loop starts the loads of one step for all samples, and the next finds their memory in the cache.
void Tally::add_to_rows(std::span<const Sample> batch) {
  std::array<u32, kTalliedAtOnce> rows;
  for (std::size_t i = 0; i < batch.size(); ++i)
    rows[i] = batch[i].event == indexed_event_ && batch[i].stack < first_rows_.size()
                  ? first_rows_[batch[i].stack]
                  : 0;
  GrowingArray<Sample>& indexed = events_[indexed_event_].samples;
  for (std::size_t i = 0; i < batch.size(); ++i)
    if (rows[i] != 0) prefetch_row(indexed[rows[i] - 1]);

  std::array<u32, kTalliedAtOnce> others;
  std::size_t other_count = 0;
  for (std::size_t i = 0; i < batch.size(); ++i) {
    if (rows[i] != 0 && has_same_context(indexed[rows[i] - 1], batch[i]))
      add_to_sums(indexed[rows[i] - 1], batch[i]);
    else
      others[other_count++] = i;
  }
  const std::span<const u32> rest = std::span(others).first(other_count);
  std::array<u64, kTalliedAtOnce> keys;
  for (const u32 i : rest) keys[i] = other_key(batch[i]);
  for (const u32 i : rest) {
    const u32* row = other_rows_.find(keys[i]);
    rows[i] = row != nullptr ? *row : 0;
  }
  for (const u32 i : rest)
    if (rows[i] != 0) prefetch_row(events_[batch[i].event].samples[rows[i] - 1]);
  for (const u32 i : rest) {
    if (rows[i] == 0)
      add_to_row(batch[i]);
    else
      add_to_sums(events_[batch[i].event].samples[rows[i] - 1], batch[i]);
  }
}

void Tally::add_to_totals(std::span<const Sample> samples) {
  for (auto next = samples.begin(); next != samples.end();) {
    const auto first = next;
    if (first->event >= events_.size()) events_.resize(first->event + 1);
    EventTotals& totals = events_[first->event];
    double count = totals.count;
    double value = totals.value;
    double run_value = 0;
    u64 before_first = first_time_ - 1;  // A time of 0 wraps around, and so is never the least.
    u64 last = last_time_;
    do {
      count += next->count;
      value += static_cast<double>(next->value);
      run_value += static_cast<double>(next->value);
      before_first = std::min(before_first, next->time - 1);
      if (next->time != 0) last = std::max(last, next->time + next->duration);
    } while (++next != samples.end() && are_alike(*first, *next));
    totals.count = count;
    totals.value = value;
    first_time_ = before_first + 1;
    last_time_ = last;

    const auto times = static_cast<double>(next - first);
    totals.quality.add_alike(*first, times, run_value, profile_);
    if ((first->flags & Sample::synthesized) != 0)
      synthesized_ += next - first;
    else
      quality_.add_alike(*first, times, run_value, profile_);
    has_calls_ |= profile_.events[first->event].kind == EventKind::calls;
  }
}

void Tally::add_to_row(const Sample& sample) {
  EventTotals& totals = events_[sample.event];
  const u64 duration = counted_duration(sample);
  u32& row = row_of(sample);
  // A row's first sample has told its depth, but not to `quality_` if it was synthesized.
  if (row == 0 || synthesized_ > 0) {
    totals.quality.add_depth(sample, profile_);
    if ((sample.flags & Sample::synthesized) == 0) quality_.add_depth(sample, profile_);
  }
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
  return other_rows_[other_key(sample)];
}

u64 Tally::other_key(const Sample& sample) {
  const u32 rest =
      u32{sample.event} << 16 | static_cast<u32>(sample.end) << 8 | (sample.flags & kTalliedFlags);
  if (sample.thread >= last_contexts_.size()) last_contexts_.resize(sample.thread + 1);
  Context& last = last_contexts_[sample.thread];
  if (last.number == 0 || last.key != pair_key(sample.labels, rest)) {
    const auto [number, is_new] = contexts_.insert({sample.thread, sample.labels, rest});
    if (is_new) *number = contexts_.size();
    last = {pair_key(sample.labels, rest), *number};
  }
  return pair_key(last.number, sample.stack);
}

EventId Tally::first_event() const {
  if (put_first_) return *put_first_;
  for (std::size_t event = 0; event < events_.size(); ++event)
    if (!events_[event].samples.empty()) return static_cast<EventId>(event);
  return 0;
}

}  // namespace rootward
