#include "collectors/cpu/used_time.h"

#include <unistd.h>

#include <algorithm>
#include <ctime>

#include "base/text.h"
#include "process/live_process.h"

namespace rootward {
namespace {

// Every thread is listed before any is opened, so that none has a counter and inherits one too.
std::vector<EventScope> counted_scopes(const Session& session) {
  const Target& target = session.target();
  std::vector<EventScope> scopes;
  const bool only_threads = !target.follows_children;
  if (target.is_command()) scopes.push_back({session.child_pid(), -1, false, true, true, only_threads});
  for (const i32 pid : target.pids)
    for (const i32 tid : threads_of(pid)) scopes.push_back({tid, -1, false, true, false, only_threads});
  for (const i32 tid : target.tids)
    if (std::none_of(scopes.begin(), scopes.end(), [tid](const EventScope& each) { return each.pid == tid; }))
      scopes.push_back({tid});
  if (!target.is_whole_cpus()) return scopes;
  if (!target.is_attached()) scopes = {{session.cgroup_descriptor(), -1, session.cgroup_descriptor() >= 0}};
  std::vector<EventScope> on_each_cpu;
  for (const EventScope& scope : scopes)
    for (const int cpu : session.cpus()) on_each_cpu.emplace_back(scope).cpu = cpu;
  return on_each_cpu;
}

}  // namespace

Result<UsedTime> UsedTime::start(const Session& session) {
  UsedTime used;
  used.cpus_ = session.cpus();
  // A clock counts time in the kernel whatever it is told to exclude.
  perf_event_attr clock = base_attribute(PERF_TYPE_SOFTWARE, PERF_COUNT_SW_CPU_CLOCK);
  clock.exclude_kernel = clock.exclude_hv = 1;
  for (const EventScope& scope : counted_scopes(session)) {
    clock.disabled = scope.starts_at_exec;
    RW_ASSIGN(UniqueFd counter, open_perf_event(clock, scope, ""));
    if (counter) used.counters_.push_back(std::move(counter));
    used.counts_idle_ = scope.pid < 0;
  }
  if (session.target().is_command()) used.before_exec_ = process_cpu_time(session.child_pid()).value_or(0);
  used.last_times_ = used.read_cpu_times();
  used.read();
  used.reading_ = {};
  return used;
}

UsedTime::CpuTimes UsedTime::read_cpu_times() const {
  const u64 tick = 1'000'000'000 / ::sysconf(_SC_CLK_TCK);
  const Result<std::string> text = read_file("/proc/stat");
  CpuTimes times;
  for (std::string_view line : split(text ? std::string_view(*text) : "", '\n')) {
    const std::string_view name = take_word(line);
    const auto cpu = name.starts_with("cpu") ? parse_unsigned(name.substr(3)) : std::nullopt;
    if (!cpu || !std::binary_search(cpus_.begin(), cpus_.end(), static_cast<int>(*cpu))) continue;
    // User, nice, system, idle, iowait, irq, softirq, steal.
    for (u64* sum : {&times.busy, &times.busy, &times.busy, &times.idle, &times.idle, &times.busy,
                     &times.busy, &times.stolen})
      *sum += parse_unsigned(take_word(line)).value_or(0) * tick;
  }
  return times;
}

UsedTime::Reading UsedTime::read() {
  u64 count = 0;
  for (const UniqueFd& counter : counters_)
    if (u64 value = 0; ::read(counter.get(), &value, sizeof value) > 0) count += value;
  const CpuTimes times = read_cpu_times();
  const auto growth = [](u64 now, u64 before) { return now > before ? now - before : 0; };
  const u64 counted = growth(count, std::exchange(last_count_, count));
  const u64 stolen = growth(times.stolen, last_times_.stolen);
  const u64 busy = growth(times.busy, last_times_.busy);
  // The clocks run on while the host has the CPU. The target is taken to have borne its share of that.
  const double own_share =
      std::min(1.0, static_cast<double>(counted) / static_cast<double>(busy + stolen + 1));
  reading_.total += growth(counted, static_cast<u64>(own_share * static_cast<double>(stolen)));
  if (counts_idle_) reading_.idle += growth(times.idle, last_times_.idle);
  last_times_ = times;
  return reading_;
}

u64 UsedTime::uncounted(const Session& session) const {
  const Target& target = session.target();
  const u64 reaped = target.is_command() && target.follows_children ? session.child_cpu_time() : 0;
  return reaped > last_count_ + before_exec_ ? reaped - last_count_ - before_exec_ : 0;
}

std::optional<u64> process_cpu_time(i32 pid) {
  clockid_t clock = 0;
  timespec time{};
  if (::clock_getcpuclockid(pid, &clock) != 0 || ::clock_gettime(clock, &time) != 0) return std::nullopt;
  return time.tv_sec * u64{1'000'000'000} + time.tv_nsec;
}

}  // namespace rootward
