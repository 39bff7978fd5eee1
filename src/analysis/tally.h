// Adds up the samples that have the same stack, so that memory does not grow with the input.
#pragma once

#include <optional>

#include "model/stack_quality.h"

namespace rootward {

// What a sample weighs: its count, or the event's own quantity.
enum class Weight : u8 { count, value };

// Counts suit samples and hits; waits, calls and bytes are judged by their size.
Weight natural_weight(const Event& event);

inline double weight_of(const Sample& sample, Weight weight) {
  return weight == Weight::count ? sample.count : static_cast<double>(sample.value);
}

class Tally final : public SampleSink {
 public:
  struct EventTotals {
    // One for each thread, set of labels, stack, end and state, in order of appearance, with the
    // first one's time and the sums of count, value and duration.
    GrowingArray<Sample> samples;
    std::vector<u64> longest;  // For calls: the longest duration among those of samples[i].
    StackQuality quality;
    double count = 0;  // With the time that was not sampled, like `value`.
    double value = 0;
  };

  explicit Tally(const Profile& profile) : profile_(profile) {}

  void add(const Sample& sample) override;
  void add_all(std::span<const Sample> samples) override;
  void weigh_by_period(const MeanPeriods& periods) override;

  // Empty for an event without samples.
  const EventTotals& of(EventId event) const { return event < events_.size() ? events_[event] : none_; }

  // The event that was put first, or else the first that has samples, or 0.
  EventId first_event() const;
  void put_first(EventId event) { put_first_ = event; }

  // Of all events, without the samples that were synthesized from a trace.
  const StackQuality& quality() const { return quality_; }
  u64 synthesized() const { return synthesized_; }

  // The span of the samples' times; both 0 if they have none.
  u64 first_time() const { return first_time_; }
  u64 last_time() const { return last_time_; }

 private:
  // All that tells rows apart but the thread and the stack, and the number that it has with a thread.
  struct Context {
    u64 key = 0;
    u32 number = 0;
  };

  void add_to_totals(std::span<const Sample> samples);
  void add_to_rows(std::span<const Sample> batch);
  void add_to_row(const Sample& sample);
  u32& row_of(const Sample& sample);
  u64 other_key(const Sample& sample);

  const Profile& profile_;
  std::vector<EventTotals> events_;
  EventTotals none_;
  std::optional<EventId> put_first_;

  // Rows count from 1. Most stacks have one row, which an array finds with fewer cache misses than a map.
  EventId indexed_event_ = 0;
  GrowingArray<u32> first_rows_;
  HashMap<std::array<u32, 3>, u32> contexts_;
  std::vector<Context> last_contexts_;  // By thread.
  HashMap<u64, u32> other_rows_;        // By the context's number and the stack.

  StackQuality quality_;
  u64 synthesized_ = 0;
  bool has_calls_ = false;
  u64 first_time_ = 0;
  u64 last_time_ = 0;
};

}  // namespace rootward
