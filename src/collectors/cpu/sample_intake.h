// What happens to each sample on the draining thread, however its stack was copied: it is weighed, shed
// evenly under overload, and checked against the time that the target used.
#pragma once

#include "capture/copied_sample.h"
#include "collectors/cpu/time_check.h"

namespace rootward {

class SampleIntake {
 public:
  SampleIntake(Session& session, const std::vector<SampledEvent>& events, bool has_own_timers);
  SampleIntake(const SampleIntake&) = delete;

  Result<> start();

  // `period` is that of an event with a frequency. Fills in the sample's event, count and value, or else
  // returns false: the sample is then counted, and is to be dropped.
  bool admit(const SampledEvent& event, u64 period, RawSample& raw, RecordQueue& queue);

  // Has an admitted sample stand for `ticks` more.
  void add_weight(RawSample& raw, u64 ticks, RecordQueue& queue);

  // Keeps at most one sample in `factor` from now on, however much room the queue has.
  void shed(u32 factor) { least_shedding_ = factor; }
  u32 shedding() const { return least_shedding_; }

  // Samples that never arrived.
  void add_lost(u64 time, u64 samples, RecordQueue& queue);

  void add_throttled();

  // For a tick of a clock that needs no sample, and for one that can have none.
  void add_spare_tick();
  void add_unsampled_tick(u64 time, std::string_view reason);

  // Around each round of draining.
  // The first tells whether the second will compare the samples with the time used.
  bool begin_round(bool is_last);
  void end_round(RecordQueue& queue);

 private:
  std::vector<TimeCheck> checks_;
  const bool has_one_event_;
  u32 least_shedding_ = 1;
  std::vector<double> credits_;  // By event: towards its next sample, while samples are shed.
};

}  // namespace rootward
