// A profile as a flame graph needs it: read into `profile`, with this object as the sink.
#pragma once

#include "model/stack_quality.h"
#include "output/flame/self_time.h"

namespace rootward {

// Keeps every sample's time until there are `limit` of them. From then on it adds
// up those of one stack and thread that are close in time, so that memory and the
// page grow with the distinct stacks only.
class FlameInput final : public SampleSink {
 public:
  struct Record {
    u64 time = 0;
    u64 duration = 0;  // Its weights are spread evenly over this time.
    double count = 0;
    double value = 0;
    StackId stack = kEmptyStack;
    ThreadId thread = 0;
    EventId event = 0;
    StackEnd end = StackEnd::unverified;
    u8 flags = 0;  // Sample::joined and Sample::runnable.
  };

  explicit FlameInput(std::string path, std::size_t limit = 600'000) : name(std::move(path)), limit_(limit) {
    // Unused pages cost nothing, and growing the vector would copy every record.
    records_.reserve(limit);
  }

  void add(const Sample& sample) override;
  void weigh_by_period(const MeanPeriods& periods) override;

  void keep_only(EventId event) {
    std::erase_if(records_, [event](const Record& record) { return record.event != event; });
  }

  const std::vector<Record>& records() const { return records_; }
  const StackQuality& quality() const { return quality_; }

  // Both are 0 if the input has no times.
  u64 first_time() const { return std::min(first_time_, last_time_); }
  u64 last_time() const { return last_time_; }

  // How far apart the samples of one record may be, in nanoseconds.
  u64 resolution() const { return resolution_; }

  Profile profile;
  std::string name;
  double scale = 1;  // Multiplies every weight, to compare runs of different lengths.

 private:
  void add_up_neighbours();

  std::vector<Record> records_;
  flame::SelfTime self_time_;
  StackQuality quality_;
  std::size_t limit_;
  u64 first_time_ = ~u64{0};
  u64 last_time_ = 0;
  u64 resolution_ = 0;
};

}  // namespace rootward
