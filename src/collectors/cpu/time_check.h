// Compares a clock's samples with the CPU time that the target used, and adds what they lack to the
// recording as time that was not sampled, so that no share is overstated.
#pragma once

#include <map>

#include "collectors/cpu/sampled_events.h"
#include "collectors/cpu/used_time.h"

namespace rootward {

namespace unsampled {
constexpr std::string_view kLost = "lost samples";
constexpr std::string_view kThrottled = "throttled";
constexpr std::string_view kSetUserId = "set-user-id program";
}  // namespace unsampled

// All calls come from the draining thread.
class TimeCheck {
 public:
  // `has_own_timers`: each thread has timers of its own, which the end of a period finds running or not at
  // all.
  TimeCheck(const Session& session, const SampledEvent& clock, bool has_own_timers);

  EventId event() const { return event_; }

  Result<> start();
  void on_task(const TaskEvent& task);

  // Ticks that the recording accounts for.
  void add_sampled(i32 pid, u64 ticks);

  // Ticks that are known to have no sample.
  void add_unsampled(u64 time, u64 ticks, std::string_view reason, RecordQueue& queue);

  // The reason for whatever the next comparison finds missing.
  void suspect(std::string_view reason) { suspected_ = reason; }

  // Does nothing until a comparison is due.
  void compare(u64 now, bool is_last, RecordQueue& queue);

 private:
  struct Process {
    std::string comm;
    u64 accounted = 0;  // How much of its CPU time is from before we came, sampled, or added as not sampled.
  };

  i64 tolerance(u64 used) const;
  std::string_view likeliest_reason(i64 missing, u64 uncounted) const;
  void share_out(u64 missing, std::string_view reason, u64 now, RecordQueue& queue);
  void add_entry(u64 time, const Thread& thread, u64 nanoseconds, std::string_view reason,
                 RecordQueue& queue);

  const EventId event_;
  const u64 period_;
  const bool lacks_kernel_;
  const bool has_own_timers_;
  const Session& session_;
  UsedTime used_;
  Thread first_thread_;               // What no one process accounts for goes under its name.
  std::map<i32, Process> processes_;  // Only with timers of their own.
  u64 threads_seen_ = 0;

  // In nanoseconds since the start.
  i64 accounted_ = 0;
  u64 sampled_idle_ = 0;
  u64 found_missing_ = 0;

  std::string_view suspected_;
  u64 last_comparison_ = 0;
  u64 window_start_ = 0;  // What is missing since then is within the tolerance.
  u64 used_before_window_ = 0;
};

}  // namespace rootward
