// The walking thread's part of a run: takes the records in time order, and passes what comes of them on to
// the sinks.
#pragma once

#include "record/recorder.h"
#include "record/walking_load.h"

namespace rootward {

class SampleRouter final : public SampleSink, public LossListener {
 public:
  SampleRouter(const RunOptions& options, std::span<Collector* const> collectors,
               std::span<Sink* const> sinks);

  Profile& profile() { return profile_; }
  Resolver& resolver() { return resolver_; }

  void start(u64 time);

  // Returns once the session's queue is closed. Stops the session if every sink ends before that.
  void walk(Session& session);

  // Whether the run ended because its last sink failed, and how.
  const std::optional<Error>& fatal_failure() const { return fatal_failure_; }

  // Finishes the collectors and then the sinks, and gives the first failure of any.
  Result<RunSummary> finish(u64 start_time, u64 end_time);

  void add(const Sample& sample) override;
  void on_lost(u64 samples) override { profile_.lost += samples; }
  void on_counted(const std::string& counter, u64 amount) override { profile_.counters[counter] += amount; }
  void on_note(const std::string& text) override;
  void on_unsampled(const UnsampledTime& time) override;

 private:
  void deliver(std::span<std::unique_ptr<LiveRecord>> records);
  void pause();
  void cut_before(u64 time);
  void find_next_cut();
  void sweep(u64 time);
  void retire_ended_sinks(Session& session);

  const RunOptions& options_;
  const std::span<Collector* const> collectors_;
  std::vector<Sink*> sinks_;
  Profile profile_;
  Resolver resolver_;
  const RunTables tables_;
  StackQuality quality_;
  Profile passing_;  // Only for its notes: those that hold for a part of the run.
  std::vector<std::string> notes_of_sinks_;
  std::optional<Error> failure_;
  std::optional<Error> fatal_failure_;
  u64 next_cut_ = Sink::kNever;
  u64 next_sweep_ = 0;
  WalkingLoad load_;
};

}  // namespace rootward
