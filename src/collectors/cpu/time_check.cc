#include "collectors/cpu/time_check.h"

#include <algorithm>
#include <cmath>

#include "os/clock.h"

namespace rootward {
namespace {

// Processes that share in the missing time must be looked at before they end.
constexpr u64 kIntervalWithOwnTimers = 100'000'000;
constexpr u64 kComparisonInterval = 1'000'000'000;
constexpr u64 kLongestWindow = 10'000'000'000;

}  // namespace

TimeCheck::TimeCheck(const Session& session, const SampledEvent& clock, bool has_own_timers)
    : event_(clock.id),
      period_(clock.clock_period()),
      lacks_kernel_(clock.spec.attribute.exclude_kernel != 0),
      has_own_timers_(has_own_timers),
      session_(session) {
  const Target& target = session.target();
  if (target.is_command()) first_thread_.tid = session.child_pid();
  if (target.is_attached())
    first_thread_.tid = target.pids.empty() ? target.tids.front() : target.pids.front();
}

Result<> TimeCheck::start() {
  RW_ASSIGN(used_, UsedTime::start(session_));
  for (auto& [pid, process] : processes_) process.accounted = process_cpu_time(pid).value_or(0);
  window_start_ = last_comparison_ = monotonic_now();
  return {};
}

void TimeCheck::on_task(const TaskEvent& task) {
  if (task.kind == TaskEvent::exit) return;
  if (task.tid == first_thread_.tid && !task.comm.empty()) first_thread_ = {task.pid, task.tid, task.comm};
  if (!has_own_timers_) return;
  // Those from before we came have no time.
  if (task.kind == TaskEvent::fork || task.time == 0) ++threads_seen_;
  if (task.pid != task.tid || !session_.target().tids.empty()) return;
  if (task.kind != TaskEvent::fork)
    processes_[task.pid].comm = task.comm;
  else if (const auto parent = processes_.find(task.parent_pid); parent != processes_.end())
    processes_[task.pid] = {parent->second.comm};
}

void TimeCheck::add_sampled(i32 pid, u64 ticks) {
  accounted_ += static_cast<i64>(ticks * period_);
  if (pid == 0) sampled_idle_ += ticks * period_;
  if (const auto process = processes_.find(pid); process != processes_.end())
    process->second.accounted += ticks * period_;
}

void TimeCheck::add_unsampled(u64 time, u64 ticks, std::string_view reason, RecordQueue& queue) {
  add_entry(time, first_thread_, ticks * period_, reason, queue);
}

void TimeCheck::add_entry(u64 time, const Thread& thread, u64 nanoseconds, std::string_view reason,
                          RecordQueue& queue) {
  accounted_ += static_cast<i64>(nanoseconds);
  queue.add_unsampled({{.time = time,
                        .count = static_cast<double>(nanoseconds) / static_cast<double>(period_),
                        .value = static_cast<i64>(nanoseconds),
                        .event = event_},
                       thread,
                       reason});
}

// A thread's own timers never miss a period that it completes. A CPU's timers meet the target by chance, and
// their count may be off by a few times its square root.
i64 TimeCheck::tolerance(u64 used) const {
  const double ticks = static_cast<double>(used) / static_cast<double>(period_);
  return std::llround((3 + ticks / 50 + (has_own_timers_ ? 0 : 4 * std::sqrt(ticks))) *
                      static_cast<double>(period_));
}

std::string_view TimeCheck::likeliest_reason(i64 missing, u64 uncounted) const {
  if (!suspected_.empty()) return suspected_;
  if (static_cast<i64>(uncounted) > missing / 2 && !lacks_kernel_) return "exits and set-user-id programs";
  // Each thread leaves a part of a period unfinished on each of its timers. That of a few is within the
  // tolerance.
  const u64 most_in_brief_threads = (std::max<u64>(threads_seen_, 3) - 3) * 2 * period_;
  const u64 all_missing = found_missing_ + missing;
  if (lacks_kernel_ && static_cast<i64>(uncounted) > missing / 2)
    return "kernel time and set-user-id programs";
  if (lacks_kernel_)
    return most_in_brief_threads > all_missing / 4 ? "kernel time and brief threads" : "kernel time";
  return most_in_brief_threads > all_missing / 4 ? "brief threads" : "missed ticks";
}

void TimeCheck::compare(u64 now, bool is_last, RecordQueue& queue) {
  if (!is_last && now < last_comparison_ + (has_own_timers_ ? kIntervalWithOwnTimers : kComparisonInterval))
    return;
  const UsedTime::Reading reading = used_.read();
  const u64 uncounted = is_last ? used_.uncounted() : 0;
  // Some processors take no ticks while they idle, and idling is nobody's CPU time.
  const u64 unsampled_idle = reading.idle - std::min(reading.idle, sampled_idle_);
  const i64 missing = static_cast<i64>(reading.total + uncounted - unsampled_idle) - accounted_;
  const bool is_significant = missing > tolerance(reading.total + uncounted - used_before_window_);
  if (is_significant) {
    share_out(missing, likeliest_reason(missing, uncounted), now, queue);
    found_missing_ += missing;
  }
  if (is_significant || now > window_start_ + kLongestWindow) {
    // What chance left out, or added, is not held against the next window.
    if (!is_significant) accounted_ += missing;
    window_start_ = now;
    used_before_window_ = reading.total;
    suspected_ = {};
  }
  if (!is_significant)
    std::erase_if(processes_, [](const auto& entry) { return !process_cpu_time(entry.first); });
  last_comparison_ = now;
}

// Each process gets what its own clock shows beyond its samples.
void TimeCheck::share_out(u64 missing, std::string_view reason, u64 now, RecordQueue& queue) {
  std::vector<std::pair<Thread, u64>> shares;
  u64 claimed = 0;
  for (auto entry = processes_.begin(); entry != processes_.end();) {
    auto& [pid, process] = *entry;
    const std::optional<u64> used = process_cpu_time(pid);
    if (used && *used > process.accounted + period_) {
      shares.emplace_back(Thread{pid, pid, process.comm}, *used - process.accounted);
      claimed += *used - std::exchange(process.accounted, *used);
    }
    entry = used ? std::next(entry) : processes_.erase(entry);
  }
  // The two kinds of clock are not read at one instant, so a small remainder is no other process's.
  const u64 remainder = missing - std::min(missing, claimed);
  if (claimed == 0 || remainder > missing / 10 + period_) {
    shares.emplace_back(first_thread_, remainder);
    claimed += remainder;
  }
  const u64 start = std::max(last_comparison_, queue.released_up_to());
  for (const auto& [thread, claim] : shares) {
    const double share = static_cast<double>(claim) / static_cast<double>(claimed);
    const auto nanoseconds = static_cast<u64>(share * static_cast<double>(missing));
    spread_over(start, now, nanoseconds / period_, [&, &owner = thread](u64 time, u64 ticks) {
      add_entry(time, owner, ticks * period_, reason, queue);
    });
  }
}

}  // namespace rootward
