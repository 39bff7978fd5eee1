// Turns a thread's leaving its CPU, waking and running again into samples of time off the CPU.
//
// Where deep stacks wait often, the BPF program copies only some. A wait that goes on has its stack read from
// the process, and counts by itself like one that was copied. The brief ones are pooled.
// Tasks that wait without a thread are left to ParkedTasks.
#pragma once

#include <deque>

#include "capture/kernel_chains.h"
#include "collectors/collector.h"
#include "collectors/waits/brief_waits.h"
#include "collectors/waits/parked_tasks.h"
#include "collectors/waits/wait_source.h"

namespace rootward {

class WaitCollector final : public Collector, private WaitListener, private ProgramListener {
 public:
  explicit WaitCollector(const WaitOptions& options) : options_(options) {}

  Stacks stacks() const override { return Stacks::copied_by_bpf; }
  Result<> attach(CollectorContext& run) override;
  void after_batch() override;
  void cut(u64 time) override;
  bool list_held(std::vector<Sample*>& held) override;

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

  void on_start(const rw_sample& header, std::unique_ptr<CopiedSample> sample) override;
  void on_moment(const rw_piece& moment) override;
  void on_progress(u64 time) override;
  void on_stop(u64 time) override;
  void on_runtime(i32 pid, u64 time) override;
  void on_program_end(i32 pid, u64 time) override { parked_->end_process(pid, time); }
  void watch_tasks(i32 pid, u64 time);
  void forget_ended_threads();
  void read_stack(Wait& wait);
  void count(u32 tid, Wait& wait, u64 end);
  void flush_pools(std::optional<u64> ripe_at);

  const WaitOptions options_;
  CollectorContext* run_ = nullptr;
  const WaitSource* source_ = nullptr;
  EventId event_ = 0;
  std::optional<ParkedTasks> parked_;
  u64 alarm_ = ParkedTasks::kNever;
  bool has_stopped_ = false;
  KernelChains kernel_chains_;
  std::unordered_map<u32, Wait> waits_;                       // By global thread id, like the next.
  std::unordered_map<u32, std::array<BriefWaits, 2>> pools_;  // Asleep, and waiting for a CPU.
  std::deque<std::pair<u64, u32>> uncopied_;                  // The starts and threads of such waits.
};

}  // namespace rootward
