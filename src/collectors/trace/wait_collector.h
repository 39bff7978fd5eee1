// Turns a thread's leaving its CPU, waking and running again into samples of time off the CPU.
//
// Where deep stacks wait often, the BPF program copies only some. A wait that goes on has its stack read from
// the process, and counts by itself like one that was copied. The brief ones are pooled.
#pragma once

#include <deque>

#include "collectors/trace/brief_waits.h"
#include "collectors/trace/tracer.h"
#include "record/live_run.h"

namespace rootward::trace {

class WaitCollector {
 public:
  WaitCollector(LiveRun& run, const TraceOptions& options);

  void on_report(const Report& report, std::unique_ptr<CopiedSample> sample);
  void on_moment(const rw_piece& moment);
  void on_progress(u64 time);

  // The threads that still wait have done so until `time`.
  void finish(u64 time);

  // Counts the waits until `time`, and adds the samples that go on from there to `open`.
  void cut_at(u64 time, std::vector<Sample*>& open);

 private:
  struct Wait {
    Sample sample;
    u64 start = 0;  // The sample's time moves on as parts of the wait are counted.
    std::optional<u64> woken;
    u64 thinning = 1;
    bool has_stack = true;
    bool was_copied = true;                  // At its start.
    u64 read_at = 0;                         // When its stack was read, if that was later.
    std::unique_ptr<CopiedSample> uncopied;  // Until its stack is read, like the next.
    u64 stack_end = 0;
  };

  void read_stack(Wait& wait);
  void count(u32 tid, Wait& wait, u64 end);
  void flush_pools(std::optional<u64> ripe_at);

  LiveRun& run_;
  const TraceOptions& options_;
  const EventId event_;
  std::unordered_map<u32, Wait> waits_;                       // By global thread id, like the next.
  std::unordered_map<u32, std::array<BriefWaits, 2>> pools_;  // Asleep, and waiting for a CPU.
  std::deque<std::pair<u64, u32>> uncopied_;                  // The starts and threads of such waits.
};

}  // namespace rootward::trace
