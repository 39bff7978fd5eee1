#include "collectors/waits/parked_tasks.h"

#include <fmt/core.h>

#include <algorithm>

#include "os/clock.h"

namespace rootward {
namespace {

// In between, the interval is a tenth of the process's age.
constexpr u64 kShortestLookInterval = 5'000'000;
constexpr u64 kUsualLookInterval = 50'000'000;
constexpr u64 kDoubtfulLookInterval = 250'000'000;

// Looks take one part in so many of a CPU's time, and may spend that of a second in advance.
constexpr u64 kTimePerLookingTime = 33;
constexpr u64 kLookingAdvance = 1'000'000'000;

// Stacks that wait to be walked come first.
constexpr u64 kLagThatPutsOffLooks = 250'000'000;
constexpr u64 kLongestRoundOfLooks = 5'000'000;

u64 cpu_time_of_this_thread() {
  timespec used{};
  ::clock_gettime(CLOCK_THREAD_CPUTIME_ID, &used);
  return used.tv_sec * 1'000'000'000ULL + used.tv_nsec;
}

u64 earliest_look(u64 paid_until) { return paid_until - std::min(paid_until, kLookingAdvance); }

}  // namespace

void ParkedTasks::add_process(i32 pid, u64 time) {
  if (processes_.try_emplace(pid, Watched{TaskWaits(time), time, time}).second) schedule_.emplace(time, pid);
}

void ParkedTasks::end_process(i32 pid, u64 time) {
  const auto entry = processes_.find(pid);
  if (entry == processes_.end()) return;
  Watched& process = entry->second;
  process.waits.cut(time, Sample::end_unseen, sink_);
  if (process.has_had_tasks) --processes_with_tasks_;
  schedule_.erase({process.due, pid});
  unsettled_.erase(pid);
  processes_.erase(entry);
}

u64 ParkedTasks::look(u64 progress, u64 now) {
  if (processes_.empty()) return kNever;
  std::erase_if(unsettled_, [&](i32 pid) {
    TaskWaits& waits = processes_.at(pid).waits;
    waits.settle(progress, sink_);
    return !waits.has_unsettled_look();
  });
  if (now > progress + kLagThatPutsOffLooks) return kNever;
  const u64 started = monotonic_now();
  for (auto next = schedule_.begin(); next != schedule_.end();) {
    const auto [due, pid] = *next;
    const u64 spent = monotonic_now() - started;
    const u64 allowed = std::max(due, earliest_look(paid_until_));
    if (allowed > now || spent > kLongestRoundOfLooks) return allowed;
    if (!unsettled_.contains(pid)) look_at(pid, processes_.at(pid), now, now + spent);
    // A look moves the process in the schedule.
    next = schedule_.upper_bound({due, pid});
  }
  return kNever;
}

// The round began at `now`, and it is `time` by now.
void ParkedTasks::look_at(i32 pid, Watched& process, u64 now, u64 time) {
  const u64 used_before = cpu_time_of_this_thread();
  std::vector<Sample> found;
  if (!resolver_.list_parked(pid, max_frames_, found)) return end_process(pid, now);
  const u64 cost = cpu_time_of_this_thread() - used_before;
  for (Sample& task : found) task.event = event_;
  if (!found.empty() && !std::exchange(process.has_had_tasks, true)) ++processes_with_tasks_;
  process.waits.add_look(time, std::move(found));
  unsettled_.insert(pid);

  paid_until_ = std::max(paid_until_, time) + cost * kTimePerLookingTime;
  process.paid_until = std::max(process.paid_until, time) +
                       cost * kTimePerLookingTime * std::max<u64>(processes_with_tasks_, 1);
  const u64 age = time - std::min(time, process.start);
  const u64 interval = std::max(std::clamp(age / 10, kShortestLookInterval, kUsualLookInterval),
                                std::max(earliest_look(process.paid_until), time) - time);
  if (interval > kDoubtfulLookInterval && !std::exchange(has_been_rare_, true))
    note_ = fmt::format(
        "Looks at parked tasks were {} ms or more apart, to keep their cost down. Tasks that came and went "
        "in "
        "less time than that have rough totals, which tend to be too high.",
        kDoubtfulLookInterval / 1'000'000);
  schedule_.erase({process.due, pid});
  process.due = time + std::uniform_int_distribution<u64>(interval / 2, interval * 3 / 2)(random_);
  schedule_.emplace(process.due, pid);
}

void ParkedTasks::cut(u64 time) {
  for (auto& [pid, process] : processes_) process.waits.cut(time, 0, sink_);
}

void ParkedTasks::stop(u64 time) {
  while (!processes_.empty()) end_process(processes_.begin()->first, time);
}

void ParkedTasks::list_held(std::vector<Sample*>& held) {
  for (auto& [pid, process] : processes_) process.waits.list_held(held);
}

}  // namespace rootward
