#include "capture/target.h"

#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <climits>
#include <map>
#include <set>

#include "base/text.h"
#include "capture/ptrace/thread_stopper.h"
#include "os/perf_event.h"
#include "process/live_process.h"

namespace rootward {
namespace {

bool thread_has_ended(i32 tid) {
  const std::string state = process_status(std::to_string(tid), "State");
  return state.empty() || state.starts_with('Z') || state.starts_with('X');
}

bool process_has_ended(i32 pid) { return thread_has_ended(pid) && threads_of(pid).size() <= 1; }

bool is_forbidden(i32 pid, bool through_ptrace) {
  if (through_ptrace) return ptrace_obstacle(pid).has_value();
  perf_event_attr attribute = base_attribute(PERF_TYPE_SOFTWARE, PERF_COUNT_SW_DUMMY);
  attribute.exclude_kernel = attribute.exclude_hv = 1;
  return !try_perf_event(attribute, {.pid = pid}) && (errno == EACCES || errno == EPERM);
}

// By its comm, which the kernel cuts to 15 bytes, or by the name of its program's file.
bool is_named(i32 pid, std::string_view name) {
  const Result<std::string> comm = read_file(fmt::format("/proc/{}/comm", pid));
  if (comm && *comm == fmt::format("{}\n", name.substr(0, 15))) return true;
  char path[PATH_MAX];
  const ssize_t size = ::readlink(fmt::format("/proc/{}/exe", pid).c_str(), path, sizeof path);
  const std::string_view file = base_name({path, static_cast<std::size_t>(std::max<ssize_t>(size, 0))});
  return file == name || file == fmt::format("{} (deleted)", name);
}

}  // namespace

Result<i32> process_of(i32 tid) {
  if (const auto pid = parse_unsigned(process_status(std::to_string(tid), "Tgid")))
    return static_cast<i32>(*pid);
  return Error{fmt::format("there is no process or thread {}", tid),
               "Check the id with ps; inside a container, ids differ from the host's."};
}

std::size_t add_descendants(std::vector<i32>& pids, bool through_ptrace) {
  std::multimap<u64, i32> children;
  for (const i32 pid : numbered_entries("/proc"))
    if (const auto parent = parse_unsigned(process_status(std::to_string(pid), "PPid")))
      children.emplace(*parent, pid);
  std::set<i32> known(pids.begin(), pids.end());
  known.insert(::getpid());
  std::size_t forbidden = 0;
  for (std::vector<i32> waiting = pids; !waiting.empty();) {
    auto [child, end] = children.equal_range(waiting.back());
    for (waiting.pop_back(); child != end; ++child) {
      if (!known.insert(child->second).second) continue;
      waiting.push_back(child->second);
      if (is_forbidden(child->second, through_ptrace))
        ++forbidden;
      else
        pids.push_back(child->second);
    }
  }
  return forbidden;
}

Result<std::string> find_processes(Target& target) {
  std::set<i32> found;
  for (const i32 id : target.pids) {
    RW_ASSIGN(const i32 pid, process_of(id));
    found.insert(pid);
  }
  std::size_t forbidden = 0;
  for (const std::string& name : std::exchange(target.names, {})) {
    std::vector<i32> named = numbered_entries("/proc");
    std::erase_if(
        named, [&](i32 pid) { return pid == ::getpid() || !is_named(pid, name) || process_has_ended(pid); });
    if (named.empty())
      return Error{"no process is named '" + name + "'", "Give a name that 'ps -e' shows, or a process id."};
    // If we may watch none of them, opening the first says why.
    const auto is_out_of_reach = [&](i32 pid) { return is_forbidden(pid, target.through_ptrace); };
    if (!std::all_of(named.begin(), named.end(), is_out_of_reach))
      forbidden += std::erase_if(named, is_out_of_reach);
    found.insert(named.begin(), named.end());
  }
  target.pids.assign(found.begin(), found.end());
  if (target.follows_children && !found.empty())
    forbidden += add_descendants(target.pids, target.through_ptrace);
  if (forbidden == 0) return std::string();
  return fmt::format(
      "{} of the target's processes {} left out, since this user may not watch {}. Run under sudo.",
      forbidden, forbidden == 1 ? "is" : "are", forbidden == 1 ? "it" : "them");
}

bool has_ended(const Target& target) {
  return target.is_attached() && std::all_of(target.pids.begin(), target.pids.end(), process_has_ended) &&
         std::all_of(target.tids.begin(), target.tids.end(), thread_has_ended);
}

}  // namespace rootward
