// Samples without perf events. At each tick it looks which threads are on a CPU, and stops those that are due
// for as long as their copy takes.
#pragma once

#include <mutex>
#include <random>

#include "capture/ptrace/stack_copier.h"
#include "capture/ptrace/thread_stopper.h"
#include "collectors/cpu/watched_tasks.h"
#include "resolve/process_control.h"

namespace rootward {

// Takes the place of the BPF program's settings. Of the plans, only those count that a runtime has set late.
class PtraceSettings final : public ProcessControl {
 public:
  rw_process of(i32 pid) const;

  bool set(i32 pid, const rw_process& settings) override;
  void forget(i32 pid) override;
  void add_program_plan(const rw_program& /*program*/, const rw_plan& /*plan*/) override {}

 private:
  mutable std::mutex mutex_;
  HashMap<u64, rw_process> by_pid_;
};

class PtraceSampler final : public Source {
 public:
  struct Options {
    EventId event = 0;
    u64 period = 0;
    u32 max_frames = 0;
    u64 stack_budget = 0;
    u64 copy_share = 0;
  };

  PtraceSampler(Session& session, const Options& options, const PtraceSettings& settings);

  Result<> start() override;
  void stop() override;
  std::vector<int> wakeup_descriptors() const override { return {timer_.get(), stopper_.descriptor()}; }
  bool can_wait() const override { return true; }
  void drain(RecordQueue& queue) override;
  void report(ErrorCounts& counts) const override;

 private:
  void tick(u64 now);
  void choose_next_tick(u64 now);
  void set_timer();
  bool weigh(WatchedThread& thread, u32 own_cpu, u64 interval, u64 now);
  u64 spacing_of(const WatchedThread& thread) const;
  std::string_view reason_to_leave_alone(const WatchedThread& thread) const;
  void stop_and_sample(WatchedThread& thread);
  bool is_fair(const WatchedThread& thread, const ptracing::Answer& stop) const;
  void on_answer(const ptracing::Answer& answer);
  void try_again_soon(WatchedThread& thread);
  void retry();
  void take_sample(WatchedThread& thread, const ptracing::Answer& stop);
  u64 take_due(WatchedThread& thread);
  void add_unsampled(const Thread& thread, u64 periods, std::string_view reason, u64 time);
  void look_for_missing_time(u64 now);
  double random_fraction() { return std::uniform_real_distribution()(random_); }

  Session& session_;
  ThreadStopper& stopper_;
  const Options options_;
  const PtraceSettings& settings_;
  WatchedTasks tasks_;
  StackCopier copier_;
  UniqueFd timer_;
  std::minstd_rand random_{std::random_device{}()};
  std::size_t unanswered_ = 0;
  std::vector<i32> to_retry_;
  u64 retry_time_ = 0;
  bool is_stopped_ = false;

  // Time is cut into intervals, and each has a tick at a random moment.
  u64 interval_ = 0;
  u64 interval_end_ = 0;
  u64 counted_until_ = 0;
  u64 next_tick_ = 0;
  u64 affordable_interval_ = 0;

  // For the comparison with the time that the whole target has used.
  Thread first_thread_;
  double accounted_ = 0;  // In nanoseconds, with what it had used before we came.
  double last_surplus_ = 0;
  bool was_held_up_ = false;
  u64 periods_since_gap_ = 0;
  u64 threads_before_gap_ = 0;
  u64 last_comparison_ = 0;
};

}  // namespace rootward
