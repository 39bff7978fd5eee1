#include "capture/session.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <poll.h>
#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <set>

#include "base/text.h"
#include "os/kernel_settings.h"
#include "os/signal_watch.h"
#include "process/live_process.h"

namespace rootward {
namespace {

constexpr u64 kMillisecond = 1'000'000;
constexpr u64 kDrainInterval = 10 * kMillisecond;
constexpr u64 kLeisurelyDrainInterval = 50 * kMillisecond;
constexpr u64 kOrderingMargin = 2 * kMillisecond;
constexpr u64 kLookAroundInterval = 100 * kMillisecond;
constexpr u64 kTimeToExit = 1000 * kMillisecond;  // For a command that was told to.

Result<UniqueFd> open_cgroup(const std::string& name) {
  for (const char* root : {"/sys/fs/cgroup/perf_event/", "/sys/fs/cgroup/", "/sys/fs/cgroup/unified/", ""})
    if (const std::string path = root + name; ::access((path + "/cgroup.procs").c_str(), F_OK) == 0)
      return open_for_reading(path);
  return Error{"there is no cgroup '" + name + "'",
               "Give its path below /sys/fs/cgroup; /proc/PID/cgroup shows a process's."};
}

Result<i32> process_of(i32 tid) {
  if (const auto pid = parse_unsigned(process_status(std::to_string(tid), "Tgid")))
    return static_cast<i32>(*pid);
  return Error{fmt::format("there is no process or thread {}", tid),
               "Check the id with ps; inside a container, ids differ from the host's."};
}

bool thread_has_ended(i32 tid) {
  const std::string state = process_status(std::to_string(tid), "State");
  return state.empty() || state.starts_with('Z') || state.starts_with('X');
}

bool process_has_ended(i32 pid) { return thread_has_ended(pid) && threads_of(pid).size() <= 1; }

void raise_descriptor_limit() {
  rlimit limit{};
  if (::getrlimit(RLIMIT_NOFILE, &limit) != 0) return;
  limit.rlim_cur = limit.rlim_max;
  ::setrlimit(RLIMIT_NOFILE, &limit);
}

}  // namespace

struct Session::State {
  Result<> open_on_cpus(EventScope scope, bool with_samples) {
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
    for (i32& pid : target.pids) {
      RW_ASSIGN(pid, process_of(pid));
      if (watched.insert(pid).second) RW_TRY(open_on_process(pid, true));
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
    if (!target.pids.empty() || !target.tids.empty()) return open_on_running_processes();
    if (target.is_command()) {
      const std::string comm(base_name(target.launch.command.front()).substr(0, 15));
      queue.add(live_record(
          TaskEvent{.kind = TaskEvent::exec, .pid = child->pid(), .tid = child->pid(), .comm = comm}));
      return open_on_cpus({.pid = child->pid(), .inherit = true, .starts_at_exec = true}, true);
    }
    RW_TRY(open_on_cpus({.pid = cgroup.get(), .is_cgroup = static_cast<bool>(cgroup)}, true));
    for (const i32 pid : numbered_entries("/proc")) side_band->add_running_process(pid, queue);
    return {};
  }

  // Samples first: every mapping that they depend on is then visible too.
  void drain() {
    for (const auto& source : sources) source->drain(queue);
    side_band->drain(queue);
  }

  // A JIT's code may be gone by the time we look.
  u64 drain_interval() const {
    const auto can_wait = [](const auto& source) { return source->can_wait(); };
    const bool is_leisurely =
        !side_band->has_seen_jit() && std::all_of(sources.begin(), sources.end(), can_wait);
    return is_leisurely ? kLeisurelyDrainInterval : kDrainInterval;
  }

  void tally_mishaps() {
    Mishaps totals;
    side_band->report(totals);
    for (const auto& source : sources) source->report(totals);
    const std::lock_guard lock(mutex);
    mishaps = std::move(totals);
  }

  bool attached_targets_have_ended() const {
    return (!target.pids.empty() || !target.tids.empty()) &&
           std::all_of(target.pids.begin(), target.pids.end(), process_has_ended) &&
           std::all_of(target.tids.begin(), target.tids.end(), thread_has_ended);
  }

  // A command gets a moment to act on a signal, and is recorded meanwhile.
  void handle_signals(u64 now) {
    while (const std::optional<SignalWatch::Request> request = signals.take()) {
      if (child && !request->from_terminal) child->signal(request->number);
      if (child && request->number == SIGQUIT) continue;  // A JVM prints its threads, and goes on.
      deadline = std::min(deadline, child && !was_signalled ? now + kTimeToExit : now);
      was_signalled = true;
    }
  }

  Target target;
  SignalWatch signals;
  std::unique_ptr<Child> child;
  UniqueFd cgroup;
  std::vector<int> all_cpus = online_cpus();
  std::vector<int> cpus;
  std::unique_ptr<SideBand> side_band;
  std::vector<std::unique_ptr<Source>> sources;
  RecordQueue queue;
  u64 start_time = 0;
  u64 deadline = ~u64{0};
  bool was_signalled = false;
  std::atomic<bool> is_stopped = false;
  mutable std::mutex mutex;
  Mishaps mishaps;
};

Session::Session() : state_(std::make_unique<State>()) {}
Session::~Session() = default;

Result<std::unique_ptr<Session>> Session::create(const Target& target) {
  std::unique_ptr<Session> session(new Session);
  State& state = *session->state_;
  state.target = target;
  state.cpus = target.cpus.empty() ? state.all_cpus : target.cpus;
  for (const int cpu : state.cpus)
    if (!std::binary_search(state.all_cpus.begin(), state.all_cpus.end(), cpu))
      return usage_error(fmt::format("-C: CPU {} is not online", cpu),
                         "/sys/devices/system/cpu/online lists those that are.");
  if (!target.cgroup.empty()) {
    RW_ASSIGN(state.cgroup, open_cgroup(target.cgroup));
  }
  if (!target.launch.command.empty()) {
    RW_ASSIGN(state.child, Child::fork(target.launch, state.signals));
  }
  raise_descriptor_limit();
  RW_ASSIGN(state.side_band, SideBand::create());
  return session;
}

const Target& Session::target() const { return state_->target; }
i32 Session::child_pid() const { return state_->child ? state_->child->pid() : -1; }
int Session::cgroup_descriptor() const { return state_->cgroup.get(); }
const std::vector<int>& Session::cpus() const { return state_->cpus; }
SideBand& Session::side_band() { return *state_->side_band; }
void Session::add(std::unique_ptr<Source> source) { state_->sources.push_back(std::move(source)); }
u64 Session::start_time() const { return state_->start_time; }
void Session::stop() { state_->is_stopped = true; }
RecordQueue& Session::queue() { return state_->queue; }

Mishaps Session::mishaps() const {
  const std::lock_guard lock(state_->mutex);
  return state_->mishaps;
}

Result<> Session::start() {
  RW_TRY(state_->open_on_target());
  for (const auto& source : state_->sources) RW_TRY(source->start());
  state_->start_time = monotonic_now();
  if (state_->target.duration != 0) state_->deadline = state_->start_time + state_->target.duration;
  return state_->child ? state_->child->release() : Result<>{};
}

void Session::run() {
  State& state = *state_;
  // Only this thread, whose work is slight and cannot wait. An ordinary user may not, and does without.
  ::setpriority(PRIO_PROCESS, ::gettid(), -15);
  std::vector<pollfd> watched{{state.signals.descriptor(), POLLIN}};
  for (const int fd : state.side_band->wakeup_descriptors()) watched.push_back({fd, POLLIN});
  for (const auto& source : state.sources)
    for (const int fd : source->wakeup_descriptors()) watched.push_back({fd, POLLIN});

  for (u64 next_look_around = 0; !state.is_stopped;) {
    const u64 now = monotonic_now();
    state.drain();
    state.queue.release_up_to(now - kOrderingMargin);
    if (watched.front().revents != 0) state.handle_signals(now);
    if (now >= state.deadline || (state.child && state.child->exit_status())) break;
    if (now >= next_look_around) {
      next_look_around = now + kLookAroundInterval;
      state.tally_mishaps();
      if (state.attached_targets_have_ended()) break;
    }
    // A new binary may hold a runtime, whose samples are incomplete until it has been looked at.
    const bool holds_mapping = state.side_band->last_mapping_time() > now - kOrderingMargin;
    const u64 wait = std::min(holds_mapping ? kOrderingMargin : state.drain_interval(), state.deadline - now);
    ::poll(watched.data(), watched.size(), static_cast<int>((wait + kMillisecond - 1) / kMillisecond));
    for (pollfd& each : watched)
      if ((each.revents & POLLHUP) != 0) each.fd = -1;
  }
  for (const auto& source : state.sources) source->stop();
  state.drain();
  state.tally_mishaps();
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
  child->signal(SIGTERM);
  for (const u64 end = monotonic_now() + kTimeToExit; !child->exit_status() && monotonic_now() < end;)
    ::usleep(2000);
  // Having ended it ourselves when the time was up is no failure of the program's.
  return state_->was_signalled ? child->exit_status().value_or(128 + SIGINT) : 0;
}

}  // namespace rootward
