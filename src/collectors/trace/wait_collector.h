// Turns a thread's leaving its CPU, waking and running again into samples of time off the CPU.
#pragma once

#include "collectors/trace/tracer.h"
#include "record/live_run.h"

namespace rootward::trace {

class WaitCollector {
 public:
  WaitCollector(LiveRun& run, u32 max_stack);

  void on_report(const Report& report, CopiedSample& sample);
  void on_moment(const rw_piece& moment);

  // The threads that still wait have done so until `time`.
  void finish(u64 time);

  // Counts the waits until `time`, and adds the samples that go on from there to `open`.
  void cut_at(u64 time, std::vector<Sample*>& open);

 private:
  struct Wait {
    Sample sample;
    std::optional<u64> woken;
    u64 copied = 0;  // When its stack was read, if that was not at its start.
  };

  void add(const Wait& wait, u64 end);

  LiveRun& run_;
  const u32 max_stack_;
  const EventId event_;
  std::unordered_map<u32, Wait> waits_;  // By global thread id.
};

}  // namespace rootward::trace
