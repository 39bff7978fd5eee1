#include "collectors/cpu/time_check.h"

#include <algorithm>
#include <cmath>

#include "os/clock.h"

namespace rootward {
namespace {

// Processes that share in the missing time must be looked at before they end.
constexpr u64 kIntervalWithOwnTimers = 100'000'000;
constexpr u64 kComparisonInterval = 1'000'000'000;
constexpr u64 kFewestTicksCompared = 90;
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
  window_start_ = last_reading_ = monotonic_now();
  return {};
}

void TimeCheck::on_task(const TaskEvent& task) {
  if (task.kind == TaskEvent::exit) return;
  if (task.tid == first_thread_.tid && !task.comm.empty()) first_thread_ = {task.pid, task.tid, task.comm};
  if (first_thread_.tid < 0) return;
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
  heaviest_ = std::max(heaviest_, ticks);
  if (pid == 0) sampled_idle_ += ticks * period_;
  if (const auto process = processes_.find(pid); process != processes_.end())
    process->second.accounted += ticks * period_;
}

// A thread's own timers never miss a period that it completes. A CPU's timers meet the target by chance, and
// their count may be off by a few times its square root. A sample that stands for many ticks comes up to that
// many late.
i64 TimeCheck::tolerance(u64 used) const {
  const double ticks = static_cast<double>(used) / static_cast<double>(period_);
  return std::llround((1 + 2 * static_cast<double>(std::max<u64>(heaviest_, 1)) + ticks / 50 +
                       (has_own_timers_ ? 0 : 4 * std::sqrt(ticks))) *
                      static_cast<double>(period_));
}

std::string_view TimeCheck::likeliest_reason(u64 missing, u64 uncounted) const {
  if (!suspected_.empty()) return suspected_;
  // Judged by the whole run, so that one cause does not get several names.
  const u64 all_missing = found_missing_ + missing;
  if (uncounted > all_missing / 2) return "exits and set-user-id programs";
  // Each thread leaves a part of a period unfinished on each of its timers. That of a few is within the
  // tolerance.
  const bool has_brief_threads =
      has_own_timers_ && (std::max<u64>(threads_seen_, 3) - 3) * 2 * period_ > all_missing / 4;
  if (lacks_kernel_) return has_brief_threads ? "kernel time and brief threads" : "kernel time";
  return has_brief_threads ? "brief threads" : "missed ticks";
}

bool TimeCheck::read_used_time(u64 now, bool is_last, bool is_overloaded) {
  const u64 interval =
      has_own_timers_ && !is_overloaded
          ? kIntervalWithOwnTimers
          : std::clamp(kFewestTicksCompared * period_, kComparisonInterval, kLongestWindow / 2);
  if (!is_last && now < last_reading_ + interval) return false;
  uncompared_ = {std::exchange(last_reading_, now), now, used_.read(),
                 is_last ? used_.uncounted(session_) : 0};
  return true;
}

void TimeCheck::compare(RecordQueue& queue) {
  add_gaps(queue);
  if (!uncompared_) return;
  look_for_missing_time(*uncompared_, std::max(uncompared_->since, queue.released_up_to()));
  uncompared_.reset();
  add_gaps(queue);
  std::erase_if(processes_, [](const auto& entry) { return !process_cpu_time(entry.first); });
}

void TimeCheck::look_for_missing_time(const Reading& taken, u64 earliest) {
  const UsedTime::Reading& reading = taken.used;
  const u64 now = taken.time;
  const u64 uncounted = taken.uncounted;
  // Some processors take no ticks while they idle, and idling is nobody's CPU time.
  const u64 unsampled_idle = reading.idle - std::min(reading.idle, sampled_idle_);
  const i64 missing = static_cast<i64>(reading.total + uncounted - unsampled_idle) - accounted_;
  if (missing > tolerance(reading.total + uncounted - used_before_window_)) {
    const std::string_view reason = likeliest_reason(missing, uncounted);
    spread_over(earliest, now, missing / period_,
                [&](u64 time, u64 ticks) { add_unsampled(time, ticks, reason); });
    found_missing_ += missing;
  } else if (now > window_start_ + kLongestWindow) {
    // What chance left out, or added, is not held against the next window.
    accounted_ += missing;
  } else {
    return;
  }
  window_start_ = now;
  used_before_window_ = reading.total;
  suspected_ = {};
  heaviest_ = 0;
}

// Each process gets a share by what its own clock shows beyond its samples.
std::vector<std::pair<Thread, u64>> TimeCheck::share_out(u64 ticks) {
  std::vector<std::pair<i32, u64>> claims;
  u64 claimed = 0;
  for (const auto& [pid, process] : processes_)
    if (const u64 used = process_cpu_time(pid).value_or(0); used > process.accounted + period_)
      claimed += claims.emplace_back(pid, (used - process.accounted) / period_).second;
  // The two kinds of clock are not read at one instant, so a small remainder is no other process's.
  const u64 whole = claimed == 0 || ticks > claimed + claimed / 10 + 1 ? ticks : claimed;
  std::vector<std::pair<Thread, u64>> shares;
  u64 given = 0;
  claimed = 0;
  for (const auto& [pid, claim] : claims) {
    claimed += claim;
    const u64 share = claimed * ticks / whole - given;
    given += share;
    processes_[pid].accounted += share * period_;
    shares.emplace_back(Thread{pid, pid, processes_[pid].comm}, share);
  }
  shares.emplace_back(first_thread_, ticks - given);
  return shares;
}

void TimeCheck::add_gaps(RecordQueue& queue) {
  u64 total = 0;
  for (const Gap& gap : gaps_) total += gap.ticks;
  if (total == 0) return;
  accounted_ += static_cast<i64>(total * period_);
  for (const auto& [thread, share] : share_out(total)) {
    u64 passed = 0;
    for (const Gap& gap : gaps_) {
      const u64 before = passed * share / total;
      passed += gap.ticks;
      if (const u64 ticks = passed * share / total - before; ticks > 0)
        queue.add_unsampled({{.time = gap.time,
                              .count = static_cast<double>(ticks),
                              .value = static_cast<i64>(ticks * period_),
                              .event = event_},
                             thread,
                             gap.reason});
    }
  }
  gaps_.clear();
}

}  // namespace rootward
