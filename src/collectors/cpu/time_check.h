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

  // Ticks that are known to have no sample. The next compare() adds them to the recording.
  void add_unsampled(u64 time, u64 ticks, std::string_view reason) { gaps_.push_back({time, ticks, reason}); }

  // The reason for whatever the next comparison finds missing.
  void suspect(std::string_view reason) { suspected_ = reason; }

  // Before each round of draining, so that the round brings every sample of the time that is read.
  // `is_overloaded` makes readings, which take some time, rarer.
  bool read_used_time(u64 now, bool is_last, bool is_overloaded);

  // After each round.
  void compare(RecordQueue& queue);

 private:
  struct Process {
    std::string comm;
    u64 accounted = 0;  // How much of its CPU time is from before we came, sampled, or added as not sampled.
  };

  struct Gap {
    u64 time = 0;
    u64 ticks = 0;
    std::string_view reason;
  };

  struct Reading {
    u64 since = 0;  // The time of the one before.
    u64 time = 0;
    UsedTime::Reading used;
    u64 uncounted = 0;
  };

  void look_for_missing_time(const Reading& reading, u64 earliest);
  i64 tolerance(u64 used) const;
  std::string_view likeliest_reason(u64 missing, u64 uncounted) const;
  std::vector<std::pair<Thread, u64>> share_out(u64 ticks);
  void add_gaps(RecordQueue& queue);

  const EventId event_;
  const u64 period_;
  const bool lacks_kernel_;
  const bool has_own_timers_;
  const Session& session_;
  UsedTime used_;
  Thread first_thread_;               // What no one process accounts for goes under its name.
  std::map<i32, Process> processes_;  // None where the target is whole CPUs or single threads.
  std::vector<Gap> gaps_;
  u64 threads_seen_ = 0;

  // In nanoseconds since the start.
  i64 accounted_ = 0;
  u64 sampled_idle_ = 0;
  u64 found_missing_ = 0;

  std::string_view suspected_;
  std::optional<Reading> uncompared_;
  u64 last_reading_ = 0;
  u64 heaviest_ = 0;      // The most ticks that one sample of this window stands for.
  u64 window_start_ = 0;  // What is missing since then is within the tolerance.
  u64 used_before_window_ = 0;
};

}  // namespace rootward
