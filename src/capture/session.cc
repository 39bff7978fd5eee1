#include "capture/session.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <poll.h>
#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cerrno>
#include <set>

#include "capture/ptrace/thread_stopper.h"
#include "capture/wakeups.h"
#include "os/kernel_settings.h"
#include "os/priority.h"
#include "os/signal_watch.h"
#include "process/live_process.h"

namespace rootward {
namespace {

constexpr u64 kMillisecond = 1'000'000;
constexpr u64 kDrainInterval = 10 * kMillisecond;
constexpr u64 kLeisurelyDrainInterval = 50 * kMillisecond;
constexpr u64 kOrderingMargin = 2 * kMillisecond;
constexpr u64 kLookAroundInterval = 250 * kMillisecond;
constexpr u64 kTimeToExit = 1000 * kMillisecond;  // For a command that was told to.

Result<UniqueFd> open_cgroup(const std::string& name) {
  for (const char* root : {"/sys/fs/cgroup/perf_event/", "/sys/fs/cgroup/", "/sys/fs/cgroup/unified/", ""})
    if (const std::string path = root + name; ::access((path + "/cgroup.procs").c_str(), F_OK) == 0)
      return open_for_reading(path);
  return Error{"there is no cgroup '" + name + "'",
               "Give its path below /sys/fs/cgroup; /proc/PID/cgroup shows a process's."};
}

// A CPU appears in /sys some time before it takes events.
bool is_still_starting(int cpu) {
  return !try_perf_event(base_attribute(PERF_TYPE_SOFTWARE, PERF_COUNT_SW_DUMMY), {.cpu = cpu}) &&
         errno == ENODEV;
}

void raise_descriptor_limit() {
  rlimit limit{};
  if (::getrlimit(RLIMIT_NOFILE, &limit) != 0) return;
  limit.rlim_cur = limit.rlim_max;
  ::setrlimit(RLIMIT_NOFILE, &limit);
}

}  // namespace

struct Session::State {
  Result<> open_on_cpus(EventScope scope, bool with_samples) {
    scope.only_threads = !target.follows_children;
    // A process may map its code on any CPU, whichever are sampled.
    for (const int cpu : all_cpus) {
      scope.cpu = cpu;
      RW_TRY(side_band->open(scope.is_cgroup ? EventScope{.cpu = cpu} : scope));
      if (!with_samples || !std::binary_search(cpus.begin(), cpus.end(), cpu)) continue;
      for (const auto& source : sources) RW_TRY(source->open(scope));
    }
    return {};
  }

  // Threads are born while we go through the list. Those born of a thread that
  // is watched already get its events twice, which the sources sort out.
  Result<> open_on_process(i32 pid, bool with_samples) {
    constexpr int kMostPasses = 10;
    std::set<i32> seen;
    for (int pass = 0; pass < kMostPasses; ++pass) {
      const std::size_t seen_before = seen.size();
      for (const i32 tid : threads_of(pid)) {
        if (!seen.insert(tid).second) continue;
        RW_TRY(open_on_cpus({.pid = tid, .inherit = true}, with_samples));
      }
      if (seen.size() == seen_before) break;
    }
    side_band->add_running_process(pid, queue);
    return {};
  }

  Result<> open_on_running_processes() {
    std::set<i32> watched;
    // Children too are born while we go through the list, of parents that are not watched yet.
    constexpr int kMostPasses = 3;
    std::vector<i32> pids = target.pids;
    for (int pass = 0; pass < kMostPasses && watched.size() < pids.size(); ++pass) {
      for (const i32 pid : pids)
        if (watched.insert(pid).second) RW_TRY(open_on_process(pid, true));
      if (target.follows_children) add_descendants(pids);
    }
    for (const i32 tid : target.tids) {
      RW_ASSIGN(const i32 pid, process_of(tid));
      if (watched.insert(pid).second) RW_TRY(open_on_process(pid, false));
      for (const int cpu : cpus)
        for (const auto& source : sources) RW_TRY(source->open({.pid = tid, .cpu = cpu}));
    }
    return {};
  }

  Result<> open_on_target() {
    if (target.through_ptrace) return {};
    if (target.is_attached()) return open_on_running_processes();
    if (target.is_command()) {
      const std::string comm(base_name(target.launch.command.front()).substr(0, 15));
      side_band->add_task({.kind = TaskEvent::exec, .pid = child->pid(), .tid = child->pid(), .comm = comm},
                          queue);
      return open_on_cpus({.pid = child->pid(), .inherit = true, .starts_at_exec = true}, true);
    }
    RW_TRY(open_on_cpus({.pid = cgroup.get(), .is_cgroup = static_cast<bool>(cgroup)}, true));
    for (const i32 pid : numbered_entries("/proc")) side_band->add_running_process(pid, queue);
    return {};
  }

  Result<> fork_command_and_helper() {
    if (target.through_ptrace && target.is_command()) {
      RW_ASSIGN(stopper, ThreadStopper::start_with(target.launch, signals, child));
      return {};
    }
    if (!target.launch.command.empty()) {
      RW_ASSIGN(child, Child::fork(target.launch, signals));
    }
    if (!target.through_ptrace) return {};
    for (const std::vector<i32>* ids : {&target.pids, &target.tids})
      for (const i32 id : *ids)
        if (std::optional<Error> obstacle = ptrace_obstacle(id)) return *obstacle;
    RW_ASSIGN(stopper, ThreadStopper::start());
    return {};
  }

  // Samples first: every mapping that they depend on is then visible too.
  void drain() {
    for (const auto& source : sources) source->drain(queue);
    side_band->drain(queue);
  }

  // A JIT's code may be gone by the time we look.
  u64 drain_interval() const {
    if (!sources.empty() && std::ranges::all_of(sources, &Source::is_idle)) return kLookAroundInterval;
    const bool is_leisurely = !side_band->has_seen_jit() && std::ranges::all_of(sources, &Source::can_wait);
    return is_leisurely ? kLeisurelyDrainInterval : kDrainInterval;
  }

  // A new binary may hold a runtime, whose samples are incomplete until it has been looked at.
  u64 next_round(u64 last_round) const {
    const u64 usual = std::min(last_round + drain_interval(), deadline);
    const u64 mapped = side_band->last_mapping_time();
    return mapped > queue.released_up_to() ? std::min(usual, mapped + kOrderingMargin) : usual;
  }

  // Passes on what the sources have added to their totals.
  void collect_error_counts(u64 now) {
    ErrorCounts totals;
    side_band->report(totals);
    for (const auto& source : sources) source->report(totals);
    if (totals.lost > reported.lost) queue.add_lost(now, totals.lost - reported.lost);
    for (const auto& [name, count] : totals.counters)
      if (count > reported.counters[name]) queue.add_count(now, name, count - reported.counters[name]);
    for (const std::string& note : totals.notes)
      if (std::find(reported.notes.begin(), reported.notes.end(), note) == reported.notes.end())
        queue.add_note(now, note);
    reported = std::move(totals);
  }

  // The kernel ends the events of a CPU that goes offline, and does not bring them back with it.
  void look_for_returned_cpus(u64 now) {
    for (auto& [cpu, known] : incarnations) {
      const u64 incarnation = cpu_incarnation(cpu);
      if (incarnation == known || incarnation == 0 || is_still_starting(cpu)) continue;
      known = incarnation;
      queue.add_count(now, "returned_cpus", 1);
      const auto tell = [&, cpu = cpu](Source& source) {
        if (const Result<> opened = source.on_cpu_online(cpu); !opened)
          queue.add_note(
              now, fmt::format("CPU {} came online, but is not recorded: {}.", cpu, opened.error().message));
      };
      tell(*side_band);
      if (!std::binary_search(cpus.begin(), cpus.end(), cpu)) continue;
      for (const auto& source : sources) tell(*source);
    }
  }

  // A command gets a moment to act on a signal, and is recorded meanwhile.
  void handle_signals(u64 now) {
    while (const std::optional<SignalWatch::Signal> request = signals.take()) {
      if (child) child->pass_on(*request);
      if (!request->asks_to_end()) continue;
      if (child && request->number == SIGQUIT) continue;  // A JVM prints its threads, and goes on.
      deadline = std::min(deadline, child && !was_signalled ? now + kTimeToExit : now);
      was_signalled = true;
    }
  }

  Target target;
  SignalWatch signals;
  std::unique_ptr<Child> child;
  std::unique_ptr<ThreadStopper> stopper;
  UniqueFd cgroup;
  std::vector<int> all_cpus = present_cpus();
  std::map<int, u64> incarnations;
  std::vector<int> cpus;
  std::unique_ptr<SideBand> side_band;
  std::vector<std::unique_ptr<Source>> sources;
  RecordQueue queue;
  u64 start_time = 0;
  u64 deadline = ~u64{0};
  bool has_priority = false;
  bool was_signalled = false;
  std::atomic<bool> is_stopped = false;
  ErrorCounts reported;
};

Session::Session() : state_(std::make_unique<State>()) {}
Session::~Session() = default;

Result<std::unique_ptr<Session>> Session::create(const Target& target) {
  std::unique_ptr<Session> session(new Session);
  State& state = *session->state_;
  state.target = target;
  state.cpus = target.cpus.empty() ? state.all_cpus : target.cpus;
  const std::vector<int> online = online_cpus();
  for (const int cpu : target.cpus)
    if (!std::binary_search(online.begin(), online.end(), cpu))
      return usage_error(fmt::format("-C: CPU {} is not online", cpu),
                         "/sys/devices/system/cpu/online lists those that are.");
  if (!target.through_ptrace)
    for (const int cpu : state.all_cpus) state.incarnations[cpu] = cpu_incarnation(cpu);
  if (!target.follows_children && !target.through_ptrace && !KernelSettings::read().is_at_least(5, 13))
    return Error{"--no-inherit needs Linux 5.13",
                 "Leave it out, and choose the process afterwards with --pid."};
  RW_ASSIGN(std::string left_out, find_processes(state.target));
  if (!left_out.empty()) state.queue.add_note(0, std::move(left_out));
  if (!target.cgroup.empty()) {
    RW_ASSIGN(state.cgroup, open_cgroup(target.cgroup));
  }
  RW_TRY(state.fork_command_and_helper());
  raise_descriptor_limit();
  // On a busy machine, a recorder that gets one thread's share of a CPU falls behind. Every thread that we
  // start inherits this, and the command does not. An ordinary user may not, and does without.
  state.has_priority = set_nice(-20);
  RW_ASSIGN(state.side_band, target.through_ptrace ? SideBand::without_events() : SideBand::create());
  return session;
}

const Target& Session::target() const { return state_->target; }
i32 Session::child_pid() const { return state_->child ? state_->child->pid() : -1; }
u64 Session::child_cpu_time() const { return state_->child ? state_->child->cpu_time() : 0; }
bool Session::has_priority() const { return state_->has_priority; }
int Session::cgroup_descriptor() const { return state_->cgroup.get(); }
const std::vector<int>& Session::cpus() const { return state_->cpus; }
SideBand& Session::side_band() { return *state_->side_band; }
ThreadStopper& Session::stopper() { return *state_->stopper; }
void Session::add(std::unique_ptr<Source> source) { state_->sources.push_back(std::move(source)); }
u64 Session::start_time() const { return state_->start_time; }
void Session::stop() { state_->is_stopped = true; }
RecordQueue& Session::queue() { return state_->queue; }

Result<> Session::start() {
  RW_TRY(state_->open_on_target());
  for (const auto& source : state_->sources) RW_TRY(source->start());
  state_->start_time = monotonic_now();
  if (state_->target.duration != 0) state_->deadline = state_->start_time + state_->target.duration;
  return state_->child ? state_->child->release() : Result<>{};
}

void Session::run() {
  State& state = *state_;
  // Whatever its priority, a thread that wakes may otherwise wait until the running one sleeps. A tick would
  // then never meet work that comes in short bursts.
  if (!state.has_priority || state.target.through_ptrace) ask_for_short_time_slices();
  Wakeups wakeups(state.signals.descriptor());
  wakeups.add(*state.side_band);
  for (const auto& source : state.sources) wakeups.add(*source);

  for (u64 last_round = 0, next_look_around = 0; !state.is_stopped;) {
    const u64 now = monotonic_now();
    if (now >= state.next_round(last_round) || wakeups.came_from_other_than(*state.side_band)) {
      state.drain();
      state.queue.release_up_to(now - kOrderingMargin);
      last_round = now;
    } else {
      state.side_band->drain(state.queue);
    }
    if (wakeups.has_signal()) state.handle_signals(now);
    if (now >= state.deadline || (state.child && state.child->exit_status())) break;
    if (now >= next_look_around) {
      next_look_around = now + kLookAroundInterval;
      state.collect_error_counts(now);
      if (has_ended(state.target)) break;
      state.look_for_returned_cpus(now);
    }
    const u64 wait = std::max(state.next_round(last_round), now) - now;
    wakeups.wait(state.side_band->wants_wakeups() ? wait : std::min(wait, kOrderingMargin));
  }
  for (const auto& source : state.sources) source->stop();
  state.drain();
  state.collect_error_counts(monotonic_now());
  state.queue.close();
}

void Session::outlast_command(const std::function<void()>& before_waiting) {
  State& state = *state_;
  if (!state.child || state.child->exit_status()) return;
  before_waiting();
  for (u64 now = monotonic_now(); !state.child->exit_status() && now < state.deadline;) {
    pollfd signals{state.signals.descriptor(), POLLIN};
    ::poll(&signals, 1, kLookAroundInterval / kMillisecond);
    state.handle_signals(now = monotonic_now());
  }
}

int Session::finish() {
  Child* child = state_->child.get();
  if (child == nullptr) return 0;
  if (const std::optional<int> status = child->exit_status()) return *status;
  child->terminate();
  for (const u64 end = monotonic_now() + kTimeToExit; !child->exit_status() && monotonic_now() < end;)
    ::usleep(2000);
  // Having ended it ourselves when the time was up is no failure of the program's.
  return state_->was_signalled ? child->exit_status().value_or(128 + SIGINT) : 0;
}

}  // namespace rootward
