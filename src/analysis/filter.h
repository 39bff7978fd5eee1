// Chooses samples by thread, event, time and the functions on their stacks, and clips them to the time.
#pragma once

#include "analysis/pattern.h"
#include "analysis/sample_time.h"

namespace rootward {

struct TimeRange {
  struct Bound {
    enum Kind : u8 { absolute, from_start, percent };

    Kind kind = absolute;
    u64 amount = 0;  // Nanoseconds, or millionths of a percent.
  };

  // "START,END", where either may be missing; perf's "10%-20%" too.
  static Result<TimeRange> parse(std::string_view text);

  Bound start;
  Bound end{Bound::absolute, ~u64{0}};
};

// An empty member lets everything through.
struct Filters {
  bool lets_all_through() const {
    return pids.empty() && tids.empty() && comms.empty() && event.empty() && !time && focus.empty() &&
           ignore.empty();
  }

  std::vector<u64> pids;
  std::vector<u64> tids;
  std::vector<std::string> comms;
  std::string event;
  std::optional<TimeRange> time;
  std::vector<Pattern> focus;   // Each must match a function on the stack.
  std::vector<Pattern> ignore;  // None may.
  bool inline_frames = true;    // Whether the patterns see inlined functions.
};

// Whether `wanted` is the event's name, with or without modifiers such as ":u".
bool names_event(std::string_view wanted, const Event& event);

class SampleFilter final : public SampleSink {
 public:
  static constexpr std::size_t kMostFocusPatterns = 7;

  SampleFilter(const Filters& filters, const Profile& profile, SampleSink& next)
      : filters_(filters), profile_(profile), next_(next) {}

  void add(const Sample& sample) override;
  void add_all(std::span<const Sample> samples) override;

  // Passes on the samples held back for a time range that depends on the whole input.
  void finish();

  u64 seen() const { return seen_; }
  u64 kept() const { return kept_; }

  // With a time range: the start and the end of all samples seen, or 0 if they have no times.
  u64 first_time() const { return first_time_; }
  u64 last_time() const { return last_time_; }

 private:
  bool keeps_thread(ThreadId thread);
  bool keeps_event(EventId event);
  bool keeps_stack(const Sample& sample);
  template <class Matches>
  u8 match_bits(Matches matches) const;
  void match_new_frames();
  u64 time_of(const TimeRange::Bound& bound) const;
  void pass_on(Sample sample);

  const Filters& filters_;
  const Profile& profile_;
  SampleSink& next_;
  std::vector<bool> threads_;
  std::vector<bool> events_;
  // Bit 0 is set where an ignore pattern matched, and a bit after it for each focus pattern.
  std::vector<u8> function_matches_;
  std::vector<u8> frame_matches_;
  std::vector<u8> stack_matches_{0};
  std::vector<u8> end_matches_;
  std::vector<Sample> held_;
  std::optional<TimeClipper> clipper_;
  u64 seen_ = 0;
  u64 kept_ = 0;
  u64 first_time_ = 0;
  u64 last_time_ = 0;
};

}  // namespace rootward
