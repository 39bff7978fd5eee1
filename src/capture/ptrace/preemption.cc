#include "capture/ptrace/preemption.h"

#include <sched.h>
#include <sys/prctl.h>

#include <algorithm>

#include "os/clock.h"

namespace rootward::ptracing {

// The scheduler books a wait when it ends, so this one is whole only now.
bool Preemption::took_its_cpu() const {
  const SchedulerTimes now = SchedulerTimes::read(*schedstat);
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
// the CPU late, when the thread next calls on the scheduler. By then we are owed time, and a brief nap will
// do.
Preemption Preempter::preempt(i32 pid, i32 tid, bool is_urgent) {
  constexpr u64 kFirstNap = 80'000;
  constexpr u64 kLaterNap = 40'000;
  constexpr int kMostNaps = 3;
  constexpr std::size_t kMostThreadsKept = 256;
  if (files_.size() >= kMostThreadsKept) files_.clear();
  Files& files = files_[tid];
  std::optional<TaskStat> stat = TaskStat::read(files.stat);
  if (!stat) {
    files = {{pid, tid, "stat"}, std::make_shared<TaskFile>(pid, tid, "schedstat")};
    stat = TaskStat::read(files.stat);
  }
  SchedulerTimes times = SchedulerTimes::read(*files.schedstat);
  for (int nap = 1; nap <= kMostNaps; ++nap) {
    const bool was_runnable = stat && stat->is_runnable();
    const SchedulerTimes before = times;
    const u64 start = monotonic_now();
    const bool is_on_time = wakes_on_time((nap == 1 ? kFirstNap : kLaterNap) + 2 * latency_);
    times = SchedulerTimes::read(*files.schedstat);
    stat = TaskStat::read(files.stat);
    if (!stat || !stat->is_runnable()) break;
    if (!is_urgent && static_cast<int>(stat->cpu) != ::sched_getcpu()) break;
    const u64 ran = times.ran - before.ran;
    // Another thread may have preempted it before we did.
    const bool is_cut_short =
        was_runnable && times.turns == before.turns + 1 && ran + 3 * latency_ < woke_at_ - start;
    if (!is_urgent && times.turns != 0 && ran == 0) return {Preemption::not_running};
    if (is_urgent || (is_on_time && !is_cut_short))
      return {Preemption::caught, files.schedstat, times, woke_at_, latency_};
  }
  return {Preemption::escaped};
}

}  // namespace rootward::ptracing
