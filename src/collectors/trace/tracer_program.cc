#include "collectors/trace/tracer_program.h"

#include <bpf/bpf.h>
#include <bpf/libbpf.h>
#include <linux/magic.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <unistd.h>

#include <algorithm>
#include <bit>
#include <cerrno>

#include "base/text.h"
#include "capture/uprobes.h"
#include "collectors/trace/syscalls.h"
#include "process/live_process.h"

namespace rootward {

std::string_view tracer_bpf_object();

namespace trace {
namespace {

constexpr u32 kMostOpenCalls = 16384;

rw_fetch fetch_for(const Parameter& parameter, Origin origin) {
  switch (parameter.shape) {
    case Shape::string: return origin == Origin::kprobe ? RW_FETCH_KERNEL_STRING : RW_FETCH_STRING;
    case Shape::strings: return RW_FETCH_STRINGS;
    case Shape::input:
    case Shape::socket_address: return RW_FETCH_BYTES;
    case Shape::timespec: return RW_FETCH_TWO_WORDS;
    case Shape::output: return RW_FETCH_RESULT;
    case Shape::descriptor_pair: return RW_FETCH_WORD_AFTER;
    default: return RW_FETCH_NOTHING;
  }
}

rw_site site_for(const TracedEvent& event, const TraceOptions& options) {
  rw_site site{1, event.with_stack == true, !options.has_filter() || replaces_registers(event)};
  for (const Parameter& parameter : event.parameters) {
    if (event.origin != Origin::tracepoint) {
      rw_operand& operand = site.operands[site.operand_count++] = parameter.operand;
      if (options.with_text && parameter.is_shown) operand.fetch = fetch_for(parameter, event.origin);
      continue;
    }
    const auto& [offset, size, layout] = parameter.place;
    site.record_size = std::max<u32>(site.record_size, offset + size);
    if (layout != Parameter::Place::dynamic && layout != Parameter::Place::relative) continue;
    site.last_field = offset;
    site.last_field_base = layout == Parameter::Place::relative ? offset + size : 0;
  }
  return site;
}

std::map<u32, rw_watch> roots_of(const Session& session) {
  const Target& target = session.target();
  std::map<u32, rw_watch> roots;
  if (target.is_command()) roots[session.child_pid()] = RW_AWAITING_EXEC;
  for (const i32 tid : target.tids) roots[tid | RW_THREAD_ROOT] = RW_WATCHED_ALONE;
  for (const i32 id : target.pids)
    if (const auto pid = parse_unsigned(process_status(std::to_string(id), "Tgid"))) roots[*pid] = RW_WATCHED;
  // What we do to show a hit would be more hits.
  roots[::getpid()] = RW_IGNORED;
  return roots;
}

Result<u64> cgroup_id(int folder) {
  if (folder < 0) return u64{0};
  struct statfs system {};
  struct stat status {};
  if (::fstatfs(folder, &system) != 0 || system.f_type != CGROUP2_SUPER_MAGIC ||
      ::fstat(folder, &status) != 0)
    return Error{"tracing needs a cgroup of version 2", "Give the path of one, or use -p."};
  return u64{status.st_ino};
}

Result<rw_tracer_config> tracer_config(const TraceOptions& options, const Session& session) {
  const Target& target = session.target();
  rw_tracer_config config{};
  config.watches_all = !target.is_command() && target.pids.empty() && target.tids.empty();
  RW_ASSIGN(config.cgroup_id, cgroup_id(session.cgroup_descriptor()));
  config.has_cpu_list = !target.cpus.empty();
  for (const int cpu : target.cpus) config.cpus[cpu % RW_MOST_CPUS / 64] |= u64{1} << cpu % 64;
  config.with_stacks = std::any_of(options.events.begin(), options.events.end(),
                                   [](const TracedEvent& event) { return event.with_stack == true; });
  config.with_stacks_at_exits = config.with_stacks != 0 && (options.has_filter() || !target.is_command());
  config.least_duration = options.least_duration;
  config.only_failed = options.only_failed;
  config.holds_children = options.has(Origin::uprobe) && config.watches_all == 0;
  return config;
}

void choose_programs(const TraceOptions& options, const Target& target, BpfObject& object) {
  std::vector<std::string> wanted = options.tracepoint_programs(target);
  if (options.has(Origin::tracepoint)) wanted.emplace_back("on_tracepoint");
  if (options.has(Origin::kprobe)) wanted.emplace_back("on_kprobe");
  if (options.has(Origin::uprobe)) wanted.emplace_back("on_uprobe");
  // A thread that sleeps is on no CPU.
  if (options.off_cpu && !target.is_command() && target.cpus.empty()) wanted.emplace_back("find_waiting");
  for (bpf_program* program = nullptr;
       (program = bpf_object__next_program(object.get(), program)) != nullptr;) {
    const std::string name = bpf_program__name(program);
    bpf_program__set_autoload(program, std::find(wanted.begin(), wanted.end(), name) != wanted.end());
    if (name == "on_uprobe" && options.has(Origin::uprobe)) prepare_for_uprobes(program);
  }
}

}  // namespace

bool TraceOptions::has(Origin origin) const {
  return std::any_of(events.begin(), events.end(),
                     [&](const TracedEvent& event) { return event.origin == origin; });
}

// An end comes before its start, so that no start is left without one.
std::vector<std::string> TraceOptions::tracepoint_programs(const Target& target) const {
  std::vector<std::string> names;
  if (has(Origin::uprobe) && (target.is_command() || !target.pids.empty())) names.emplace_back("on_birth");
  names.insert(names.end(), {"on_new_task", "on_exec"});
  if (has(Origin::syscall)) names.insert(names.end(), {"on_syscall_exit", "on_syscall_entry"});
  if (off_cpu) names.insert(names.end(), {"on_wakeup", "on_switch"});
  return names;
}

u32 site_of(const TraceOptions& options, std::size_t index) {
  const TracedEvent& event = options.events[index];
  return event.origin == Origin::syscall ? event.number : RW_SYSCALLS + index;
}

std::vector<i32> target_processes(const Session& session) {
  std::vector<i32> pids;
  for (const auto& [key, watch] : roots_of(session))
    if (const auto pid = parse_unsigned(process_status(std::to_string(key & ~RW_THREAD_ROOT), "Tgid"));
        pid && watch != RW_IGNORED && std::find(pids.begin(), pids.end(), *pid) == pids.end())
      pids.push_back(static_cast<i32>(*pid));
  const Target& target = session.target();
  return !target.is_command() && target.pids.empty() && target.tids.empty() ? std::vector{-1} : pids;
}

Result<std::unique_ptr<BpfCapture>> load_tracer_program(const TraceOptions& options, const Session& session,
                                                        ProcessSettingsMap& processes) {
  RW_ASSIGN(rw_tracer_config config, tracer_config(options, session));
  const std::map<u32, rw_watch> roots = roots_of(session);
  const bool saves_calls =
      std::any_of(options.events.begin(), options.events.end(), [&](const TracedEvent& event) {
        return event.is_call() && (event.origin != Origin::syscall || options.has_filter());
      });
  const auto prepare = [&](BpfObject& object) {
    choose_programs(options, session.target(), object);
    object.set_map_size("rw_roots", roots.size());
    object.set_map_size("rw_sites", RW_SYSCALLS + options.events.size());
    object.set_map_size("rw_calls", saves_calls ? kMostOpenCalls : 1);
    const u64 ring_bytes = bpf_map__max_entries(bpf_object__find_map_by_name(object.get(), "rw_ring"));
    config.fullest_ring = ring_bytes - ring_bytes / 8;
    return object.set_constants(".rodata.own", config);
  };
  const KernelSettings kernel = KernelSettings::read();
  const CaptureOptions sizes{options.stack_budget, options.ring_bytes,
                             kernel.max_stack <= kernel.deepest_allocatable()};
  RW_ASSIGN(std::unique_ptr<BpfCapture> capture,
            BpfCapture::load(tracer_bpf_object(), sizes, processes, prepare));

  bool is_set = true;
  for (const auto& [key, watch] : roots)
    is_set = is_set && bpf_map_update_elem(capture->object().map("rw_roots"), &key, &watch, BPF_ANY) == 0;
  for (std::size_t index = 0; index < options.events.size(); ++index) {
    const u32 key = site_of(options, index);
    const rw_site site = site_for(options.events[index], options);
    is_set = is_set && bpf_map_update_elem(capture->object().map("rw_sites"), &key, &site, BPF_ANY) == 0;
  }
  if (!is_set) return system_error("cannot tell the BPF program what to trace", errno);
  return capture;
}

}  // namespace trace
}  // namespace rootward
