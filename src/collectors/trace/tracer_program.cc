#include "collectors/trace/tracer_program.h"

#include <bpf/bpf.h>
#include <bpf/libbpf.h>

#include <algorithm>
#include <bit>
#include <cerrno>

#include "capture/target_filter.h"
#include "capture/uprobes.h"
#include "collectors/trace/syscalls.h"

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
    const auto& [offset, size, layout] = parameter.record_field;
    site.record_size = std::max<u32>(site.record_size, offset + size);
    if (layout != Parameter::RecordField::dynamic && layout != Parameter::RecordField::relative) continue;
    site.last_field = offset;
    site.last_field_base = layout == Parameter::RecordField::relative ? offset + size : 0;
  }
  return site;
}

rw_tracer_config tracer_config(const TraceOptions& options, const Target& target,
                               const TargetFilter& filter) {
  rw_tracer_config config{};
  config.with_stacks = std::any_of(options.events.begin(), options.events.end(),
                                   [](const TracedEvent& event) { return event.with_stack == true; });
  config.with_stacks_at_exits = config.with_stacks != 0 && (options.has_filter() || !target.is_command());
  config.least_duration = options.least_duration;
  config.only_failed = options.only_failed;
  config.holds_children = options.has(Origin::uprobe) && !filter.watches_all();
  return config;
}

void choose_programs(const TraceOptions& options, const Target& target, BpfObject& object) {
  std::vector<std::string> wanted = options.tracepoint_programs(target);
  if (options.has(Origin::tracepoint)) wanted.emplace_back("on_tracepoint");
  if (options.has(Origin::kprobe)) wanted.emplace_back("on_kprobe");
  if (options.has(Origin::uprobe)) wanted.emplace_back("on_uprobe");
  object.load_only(wanted);
  if (options.has(Origin::uprobe))
    prepare_for_uprobes(bpf_object__find_program_by_name(object.get(), "on_uprobe"));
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
  return names;
}

u32 site_of(const TraceOptions& options, std::size_t index) {
  const TracedEvent& event = options.events[index];
  return event.origin == Origin::syscall ? event.number : RW_SYSCALLS + index;
}

std::vector<i32> target_processes(const Session& session) {
  const Target& target = session.target();
  if (!target.is_attached()) return {target.is_command() ? session.child_pid() : -1};
  std::vector<i32> pids = target.pids;
  for (const i32 tid : target.tids)
    if (const Result<i32> pid = process_of(tid);
        pid && std::find(pids.begin(), pids.end(), *pid) == pids.end())
      pids.push_back(*pid);
  return pids;
}

Result<std::unique_ptr<BpfCapture>> load_tracer_program(const TraceOptions& options, const Session& session,
                                                        SharedMaps& maps) {
  RW_ASSIGN(const TargetFilter filter, TargetFilter::create(session, true));
  const rw_tracer_config config = tracer_config(options, session.target(), filter);
  const bool saves_calls =
      std::any_of(options.events.begin(), options.events.end(), [&](const TracedEvent& event) {
        return event.is_call() && (event.origin != Origin::syscall || options.has_filter());
      });
  const bool saves_frames =
      std::any_of(options.events.begin(), options.events.end(), [](const TracedEvent& event) {
        return event.is_call() && event.origin == Origin::kprobe && event.with_stack == true;
      });
  const auto prepare = [&](BpfObject& object) -> Result<> {
    choose_programs(options, session.target(), object);
    RW_TRY(filter.prepare(object));
    object.set_map_size("rw_sites", RW_SYSCALLS + options.events.size());
    object.set_map_size("rw_calls", saves_calls ? kMostOpenCalls : 1);
    object.set_map_size("rw_entry_frames", saves_frames ? kMostOpenCalls : 1);
    return object.set_constants(".rodata.own", config);
  };
  const KernelSettings kernel = KernelSettings::read();
  const CaptureOptions sizes{options.stack_budget, options.ring_bytes,
                             kernel.max_stack <= kernel.deepest_allocatable(),
                             !options.has(Origin::tracepoint) && !options.has(Origin::kprobe)};
  RW_ASSIGN(std::unique_ptr<BpfCapture> capture, BpfCapture::load(tracer_bpf_object(), sizes, maps, prepare));

  RW_TRY(filter.fill(capture->object()));
  for (std::size_t index = 0; index < options.events.size(); ++index) {
    const u32 key = site_of(options, index);
    const rw_site site = site_for(options.events[index], options);
    if (bpf_map_update_elem(capture->object().map("rw_sites"), &key, &site, BPF_ANY) != 0)
      return system_error("cannot tell the BPF program what to trace", errno);
  }
  return capture;
}

}  // namespace trace
}  // namespace rootward
