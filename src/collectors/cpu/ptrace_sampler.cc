#include "collectors/cpu/ptrace_sampler.h"

#include <sched.h>
#include <sys/timerfd.h>

#include <algorithm>
#include <cerrno>
#include <cmath>

#include "collectors/cpu/time_check.h"
#include "os/process_status.h"

namespace rootward {
namespace {

// Ticks come this often however low the rate is, so that processes are found while their parents live.
constexpr u64 kLongestTickInterval = 1'000'000'000 / 99;

constexpr double kMostCallAllowance = 50e6;

constexpr std::string_view kTracedByAnother = "traced by another program";
constexpr std::string_view kBriefThreads = "brief threads";
constexpr std::string_view kMissedTicks = "missed ticks";

u64 own_cpu_time() {
  timespec used{};
  ::clock_gettime(CLOCK_THREAD_CPUTIME_ID, &used);
  return used.tv_sec * u64{1'000'000'000} + used.tv_nsec;
}

Thread named(const WatchedThread& thread) { return {thread.pid, thread.tid, thread.last.comm}; }

u64 clock_of(const WatchedThread& thread) {
  return thread.presence.clock() != 0 ? thread.presence.clock() : thread.last.cpu_time;
}

}  // namespace

rw_process PtraceSettings::of(i32 pid) const {
  const std::lock_guard lock(mutex_);
  const rw_process* settings = by_pid_.find(pid);
  return settings != nullptr ? *settings : rw_process{.open_stack_bound = kFirstOpenStackBound};
}

bool PtraceSettings::set(i32 pid, const rw_process& settings) {
  const std::lock_guard lock(mutex_);
  by_pid_[pid] = settings;
  return true;
}

void PtraceSettings::forget(i32 pid) {
  const std::lock_guard lock(mutex_);
  by_pid_.erase(pid);
}

PtraceSampler::PtraceSampler(Session& session, const Options& options, const PtraceSettings& settings)
    : session_(session),
      stopper_(session.stopper()),
      options_(options),
      settings_(settings),
      tasks_(session, options.period),
      copier_(options.stack_budget),
      interval_(std::min(options.period, kLongestTickInterval)) {}

Result<> PtraceSampler::start() {
  timer_.reset(::timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC | TFD_NONBLOCK));
  if (!timer_) return system_error("cannot make a timer", errno, "Raise 'ulimit -n'.");
  tasks_.on_gone = [this](WatchedThread& thread, u64 now) {
    if (thread.phase >= 0) add_unsampled(named(thread), take_due(thread), kBriefThreads, now);
  };
  tasks_.start();
  const Target& target = session_.target();
  const i32 first = target.is_command()   ? session_.child_pid()
                    : target.pids.empty() ? 0
                                          : target.pids.front();
  const std::optional<TaskStat> stat = TaskStat::read(TaskFile(first, "stat"));
  first_thread_ = {first, first, stat ? stat->comm : ""};
  if (target.is_command()) first_thread_.comm = base_name(target.launch.command.front()).substr(0, 15);
  accounted_ = static_cast<double>(tasks_.cpu_time());
  interval_end_ = counted_until_ = last_comparison_ = monotonic_now();
  choose_next_tick(interval_end_);
  set_timer();
  return {};
}

void PtraceSampler::stop() {
  stopper_.hold_no_more();
  is_stopped_ = true;
}

void PtraceSampler::drain(RecordQueue& /*queue*/) {
  constexpr u64 kComparisonInterval = 500'000'000;
  if (is_stopped_) return look_for_missing_time(monotonic_now());
  while (const std::optional<ptracing::Answer> answer = stopper_.take_answer(0)) on_answer(*answer);
  const u64 now = monotonic_now();
  if (now >= next_tick_) {
    to_retry_.clear();
    tick(now);
    if (now >= last_comparison_ + kComparisonInterval) look_for_missing_time(now);
    choose_next_tick(monotonic_now());
  } else if (!to_retry_.empty() && now >= retry_time_) {
    retry();
  }
  set_timer();
}

void PtraceSampler::choose_next_tick(u64 now) {
  const u64 start = std::max(interval_end_, now - std::min(now, interval_));
  interval_end_ = start + interval_;
  next_tick_ = start + static_cast<u64>(random_fraction() * static_cast<double>(interval_));
}

void PtraceSampler::set_timer() {
  constexpr u64 kSecond = 1'000'000'000;
  const u64 due = to_retry_.empty() ? next_tick_ : std::min(next_tick_, retry_time_);
  const itimerspec time{.it_value = {static_cast<time_t>(due / kSecond), static_cast<long>(due % kSecond)}};
  ::timerfd_settime(timer_.get(), TFD_TIMER_ABSTIME, &time, nullptr);
}

void PtraceSampler::tick(u64 now) {
  // A late tick stands for the intervals that had none, unless we were held up for long.
  constexpr u64 kMostIntervals = 4;
  const u64 stands_for = std::min(interval_end_ - counted_until_, kMostIntervals * interval_);
  was_held_up_ |= counted_until_ + stands_for < interval_end_;
  counted_until_ = interval_end_;

  const u64 started = own_cpu_time();
  const auto own_cpu = static_cast<u32>(::sched_getcpu());
  std::vector<WatchedThread*> threads = tasks_.look(now);
  const u64 looked = own_cpu_time();
  std::erase_if(threads, [&](WatchedThread* thread) { return !weigh(*thread, own_cpu, stands_for, now); });
  for (WatchedThread* thread : threads) stop_and_sample(*thread);

  // With many threads, looking gets a tenth of our time and all the work half. One slow tick changes nothing.
  const u64 affordable = std::max(10 * (looked - started), 2 * (own_cpu_time() - started));
  interval_ = std::max(std::min(options_.period, kLongestTickInterval),
                       std::min(affordable, std::exchange(affordable_interval_, affordable)));
}

// Tells whether the thread is to be stopped.
bool PtraceSampler::weigh(WatchedThread& thread, u32 own_cpu, u64 interval, u64 now) {
  ThreadWeight& weight = thread.weight;
  const CpuPresence::Verdict verdict =
      thread.presence.look(thread.last.cpu == own_cpu, weight.is_far_behind());
  weight.set_clock(clock_of(thread), interval);
  const u64 kernel_time = thread.last.kernel_time;
  const u64 in_kernel = kernel_time - std::min(kernel_time, thread.kernel_time.value_or(kernel_time));
  thread.kernel_time = kernel_time;
  thread.call_allowance =
      std::min(thread.call_allowance + static_cast<double>(in_kernel), kMostCallAllowance);
  if (const std::string_view reason = reason_to_leave_alone(thread); !reason.empty()) {
    add_unsampled(named(thread), weight.take_owed(), reason, now);
    return false;
  }
  const u64 spacing = spacing_of(thread);
  add_unsampled(named(thread), weight.take_missed(spacing), kMissedTicks, now);
  if (verdict == CpuPresence::off || thread.is_asked) return false;
  constexpr u32 kMostRetries = 6;
  thread.is_crowded = verdict == CpuPresence::crowded;
  if (thread.is_crowded)
    weight.count_clock();
  else
    weight.count_tick();
  thread.is_tick_in_doubt = verdict == CpuPresence::unsure;
  thread.tries_left = thread.is_crowded ? 0 : kMostRetries;
  if (thread.phase < 0) thread.phase = random_fraction();
  return weight.periods_due(thread.phase) >= spacing;
}

// How many periods must be due for a stop to stay within its share of the thread's time.
u64 PtraceSampler::spacing_of(const WatchedThread& thread) const {
  if (options_.copy_share >= 100) return 1;
  return 1 + std::ranges::min(thread.stop_costs) * 100 / options_.copy_share / options_.period;
}

std::string_view PtraceSampler::reason_to_leave_alone(const WatchedThread& thread) const {
  // A new process sets itself up for a set-user-id program or a debugger well within this much CPU time.
  constexpr u64 kSettingUp = 5'000'000;
  const TaskStat& stat = thread.last;
  // On older kernels a stop ends the writing of a core file.
  if ((stat.flags & (TaskStat::kExiting | TaskStat::kSignalled)) != 0) return "exits";
  if ((stat.flags & TaskStat::kIoWorker) != 0) return "kernel time";
  if (stat.is_private()) return unsampled::kSetUserId;
  if (stat.start_stack != 0 && stat.start_stack >> 32 == 0) return "32-bit program";
  if (tasks_.is_wanted_by_tracer(thread)) return kTracedByAnother;
  if (thread.tid == thread.pid && (stat.flags & TaskStat::kForkedWithoutExec) != 0 &&
      clock_of(thread) < kSettingUp)
    return "new processes";
  return {};
}

// One at a time, so that no thread stands still while another is copied. One that takes longer to stop is
// waiting for a CPU, and is copied whenever it has got one.
void PtraceSampler::stop_and_sample(WatchedThread& thread) {
  constexpr u64 kPatience = 500'000;
  constexpr u32 kMostFailedStops = 20;
  if (unanswered_ >= ThreadStopper::kMostRequests || stopper_.has_lost_helper()) return;
  thread.is_asked = true;
  ++unanswered_;
  if (thread.is_crowded) return stopper_.ask_to_stop(thread.pid, thread.tid, tasks_.newest_known_task());
  // Some kernels hardly ever let the helper preempt a thread, and samples with skid are better than none.
  const auto moment =
      thread.failed_stops >= kMostFailedStops ? ptracing::Moment::running : ptracing::Moment::exact;
  stopper_.ask_to_catch(thread.pid, thread.tid, thread.last.cpu, moment, tasks_.newest_known_task());
  while (thread.is_asked) {
    const std::optional<ptracing::Answer> answer = stopper_.take_answer(kPatience);
    if (!answer) break;
    on_answer(*answer);
  }
}

// A thread in a crowd is sampled where it was preempted. System calls then get no more than its time in the
// kernel, unless it is hardly ever found elsewhere.
bool PtraceSampler::is_fair(const WatchedThread& thread, const ptracing::Answer& stop) const {
  constexpr u64 kMostPeriodsWaiting = 6;
  return !thread.is_crowded || !stop.is_in_call || thread.call_allowance > 0 ||
         thread.weight.periods_due(thread.phase) >= spacing_of(thread) + kMostPeriodsWaiting;
}

void PtraceSampler::on_answer(const ptracing::Answer& answer) {
  --unanswered_;
  WatchedThread* const thread = tasks_.find(answer.tid);
  if (thread != nullptr) thread->is_asked = false;
  if (answer.outcome == ptracing::Answer::stopped)
    return thread != nullptr && is_fair(*thread, answer) ? take_sample(*thread, answer)
                                                         : stopper_.release(answer.tid);
  if (thread == nullptr) return;
  if (answer.outcome != ptracing::Answer::refused) {
    ++thread->failed_stops;
    if (answer.outcome == ptracing::Answer::not_running && thread->is_tick_in_doubt)
      thread->weight.take_back_tick();
    else
      try_again_soon(*thread);
    return;
  }
  const ProcessStatus status(std::to_string(answer.tid));
  if (!status || status.field("State").starts_with('Z')) return;
  const std::optional<TaskStat> stat = TaskStat::read(thread->stat);
  add_unsampled(named(*thread), thread->weight.take_owed(),
                stat && stat->is_private()         ? unsampled::kSetUserId
                : status.field("TracerPid") != "0" ? kTracedByAnother
                                                   : "ptrace refused",
                monotonic_now());
}

// What is due would otherwise wait for the next tick, by when the thread may be about something else.
void PtraceSampler::try_again_soon(WatchedThread& thread) {
  constexpr double kMeanDelay = 700'000;
  if (thread.tries_left == 0) return;
  --thread.tries_left;
  if (to_retry_.empty())
    retry_time_ = monotonic_now() + static_cast<u64>((0.5 + random_fraction()) * kMeanDelay);
  to_retry_.push_back(thread.tid);
}

void PtraceSampler::retry() {
  const auto own_cpu = static_cast<u32>(::sched_getcpu());
  for (const i32 tid : std::exchange(to_retry_, {})) {
    WatchedThread* const thread = tasks_.find(tid);
    const std::optional<TaskStat> stat = thread != nullptr ? TaskStat::read(thread->stat) : std::nullopt;
    if (!stat || thread->is_asked || thread->weight.periods_due(thread->phase) == 0) continue;
    thread->last = *stat;
    thread->is_tick_in_doubt = false;
    if (stat->is_runnable() && thread->presence.look(stat->cpu == own_cpu, false) != CpuPresence::off &&
        reason_to_leave_alone(*thread).empty())
      stop_and_sample(*thread);
    else
      try_again_soon(*thread);
  }
}

void PtraceSampler::take_sample(WatchedThread& thread, const ptracing::Answer& stop) {
  // What the thread loses to being stopped and woken, beside our own work, as measured in a guest.
  constexpr u64 kCostOfStopping = 300'000;
  RecordQueue& queue = session_.queue();
  ProcessLayout& layout = thread.process->layout;
  const u64 time = monotonic_now();
  const u64 started = own_cpu_time();
  thread.failed_stops = 0;
  const bool has_copy =
      layout.refresh(stop.tid, thread.stat, ptracing::capture_with(stop.registers).registers.pc) &&
      copier_.copy(stop, layout, settings_.of(stop.pid)) &&
      monotonic_now() < stop.stopped_at + ptracing::kLongestHold;
  const u64 cost = kCostOfStopping + own_cpu_time() - started;
  stopper_.release(stop.tid);
  tasks_.tell(thread, time);
  if (!has_copy) return;

  const u64 spacing = spacing_of(thread);
  thread.stop_costs = {thread.stop_costs[1], cost};
  const u64 periods = take_due(thread);
  if (periods == 0) return;
  if (stop.is_in_call)
    thread.call_allowance =
        std::max(thread.call_allowance - static_cast<double>(periods * options_.period), -kMostCallAllowance);
  if (!queue.has_room()) {
    queue.add_lost(time, periods);
    return add_unsampled(named(thread), periods, unsampled::kLost, time);
  }
  if (spacing > 1 && periods > 1) queue.add_count(time, "skipped_ticks", std::min(spacing, periods) - 1);
  auto sample = std::make_unique<CopiedSample>();
  sample->raw.pid = stop.pid;
  sample->raw.tid = stop.tid;
  sample->raw.max_frames = options_.max_frames;
  sample->raw.sample = {.time = time,
                        .count = static_cast<double>(periods),
                        .value = static_cast<i64>(periods * options_.period),
                        .cpu = thread.last.cpu,
                        .event = options_.event};
  copier_.fill(*sample);
  sample->seal();
  queue.add(std::move(sample));
  accounted_ += static_cast<double>(periods * options_.period);
  periods_since_gap_ += periods;
}

u64 PtraceSampler::take_due(WatchedThread& thread) {
  const u64 periods = thread.weight.periods_due(thread.phase);
  thread.weight.take(periods);
  // Where a period has many ticks, a fixed phase would keep step with a loop of that length.
  if (periods > 0 && options_.period > kLongestTickInterval) thread.phase = random_fraction();
  return periods;
}

void PtraceSampler::add_unsampled(const Thread& thread, u64 periods, std::string_view reason, u64 time) {
  if (periods == 0) return;
  accounted_ += static_cast<double>(periods * options_.period);
  periods_since_gap_ += periods;
  session_.queue().add_unsampled({{.time = time,
                                   .count = static_cast<double>(periods),
                                   .value = static_cast<i64>(periods * options_.period),
                                   .event = options_.event},
                                  thread,
                                  reason});
}

// For the threads that no tick has met. Each thread's samples are off by a period or two, or by the square
// root of their number if that is less.
void PtraceSampler::look_for_missing_time(u64 now) {
  constexpr double kClockResolution = 20e6;
  const auto period = static_cast<double>(options_.period);
  const u64 threads = std::max<u64>(tasks_.threads_seen() - threads_before_gap_, 1);
  const auto periods = static_cast<double>(periods_since_gap_);
  const double spread = std::sqrt(std::min(periods, 5 * static_cast<double>(threads)));
  const double tolerance =
      kClockResolution + (1 + 3 * spread + periods / 100) * std::max(period, static_cast<double>(interval_));
  const double missing =
      static_cast<double>(tasks_.cpu_time()) - accounted_ - (is_stopped_ ? 0 : tasks_.owed());
  const u64 since = std::exchange(last_comparison_, now);
  // The time of a process that nobody here has waited for leaves the total, and must not hide a later gap.
  const double surplus = std::max(0.0, -missing - tolerance);
  const double lasting = std::min(surplus, last_surplus_);
  accounted_ -= lasting;
  last_surplus_ = surplus - lasting;
  if (missing <= tolerance) return;
  spread_over(std::max(since, session_.queue().released_up_to()), now, static_cast<u64>(missing / period),
              [&](u64 time, u64 part) {
                add_unsampled(first_thread_, part, was_held_up_ ? kMissedTicks : kBriefThreads, time);
              });
  periods_since_gap_ = 0;
  was_held_up_ = false;
  threads_before_gap_ = tasks_.threads_seen();
}

void PtraceSampler::report(ErrorCounts& counts) const {
  if (stopper_.has_lost_helper())
    counts.notes.emplace_back(
        "The process 'ptrace-helper' was killed, and no stack could be taken after that.");
}

}  // namespace rootward
