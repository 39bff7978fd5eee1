#include "capture/ptrace/preemption.h"

#include <sched.h>
#include <sys/prctl.h>

#include <algorithm>

#include "os/clock.h"

namespace rootward::ptracing {

// The scheduler books a wait when it ends, so this one is whole only now.
bool Preemption::took_its_cpu() const {
  const SchedulerTimes now = SchedulerTimes::read(schedstat);
  return now.turns == times.turns ||
         now.waited - times.waited + (now.ran - times.ran) <= monotonic_now() - time + latency;
}

Preempter::Preempter() { ::prctl(PR_SET_TIMERSLACK, 1); }

bool Preempter::wakes_on_time(u64 shortest_nap) {
  constexpr u64 kLongestLatency = 300'000;
  constexpr u64 kJitter = 8'000;
  constexpr u64 kSecond = 1'000'000'000;
  const u64 due = monotonic_now() + shortest_nap + random_() % (shortest_nap / 2);
  const timespec until{static_cast<time_t>(due / kSecond), static_cast<long>(due % kSecond)};
  ::clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &until, nullptr);
  woke_at_ = monotonic_now();
  const u64 late = woke_at_ - std::min(woke_at_, due);
  latency_ = std::min(late, latency_ == 0 ? kLongestLatency : latency_ + latency_ / 256 + 1);
  return late <= 2 * latency_ + kJitter;
}

// The scheduler lets us preempt the thread only once it has run for longer than we just did. Otherwise we get
// the CPU late, when the thread next calls on the scheduler. By then we are owed time, and a brief nap will do.
std::optional<Preemption> Preempter::preempt(i32 pid, i32 tid, bool is_urgent) {
  constexpr u64 kFirstNap = 80'000;
  constexpr u64 kLaterNap = 40'000;
  constexpr int kMostNaps = 3;
  const TaskFile stat_file(pid, tid, "stat");
  TaskFile schedstat(pid, tid, "schedstat");
  std::optional<TaskStat> stat = TaskStat::read(stat_file);
  SchedulerTimes times = SchedulerTimes::read(schedstat);
  for (int nap = 1;; ++nap) {
    const bool was_runnable = stat && stat->is_runnable();
    const SchedulerTimes before = times;
    const u64 start = monotonic_now();
    const bool is_on_time = wakes_on_time((nap == 1 ? kFirstNap : kLaterNap) + 2 * latency_);
    times = SchedulerTimes::read(schedstat);
    stat = TaskStat::read(stat_file);
    if (!stat || !stat->is_runnable()) return std::nullopt;
    if (is_urgent) break;
    if (static_cast<int>(stat->cpu) != ::sched_getcpu()) return std::nullopt;
    // It has had no turn, or one that another thread has cut short.
    const u64 ran = times.ran - before.ran;
    const bool has_lost_cpu =
        ran == 0 || (was_runnable && times.turns == before.turns + 1 && ran + 3 * latency_ < woke_at_ - start);
    if (is_on_time && (!has_lost_cpu || times.turns == 0)) break;
    if (is_on_time || nap == kMostNaps) return std::nullopt;
  }
  return Preemption{std::move(schedstat), times, woke_at_, latency_};
}

}  // namespace rootward::ptracing
