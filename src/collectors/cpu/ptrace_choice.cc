#include "collectors/cpu/ptrace_choice.h"

#include <fmt/core.h>

#include "base/text.h"
#include "capture/event_spec.h"
#include "collectors/cpu/heap_frames.h"
#include "collectors/cpu/ptrace_sampler.h"
#include "os/open_failure.h"

namespace rootward {
namespace {

// What the user has asked for that only perf events give; empty if nothing.
std::string_view beyond_ptrace(const SamplingOptions& options, const Target& target, bool needs_bpf) {
  if (target.is_whole_cpus()) return "-a, -C and -G";
  if (needs_bpf) return "--off-cpu and traced events";
  if (options.events.empty()) return {};
  const Result<EventSpec> spec = parse_event(options.events.front());
  const bool is_plain_clock = !spec || (spec->is_clock() && !spec->has_side);
  return options.events.size() == 1 && is_plain_clock ? "" : "events other than one plain cpu-clock";
}

u64 period_for(const EventSpec& spec, const SamplingOptions& options) {
  constexpr u64 kShortestPeriod = 100'000;
  const perf_event_attr& attribute = spec.attribute;
  u64 period = options.period.value_or(1'000'000'000 / options.frequency.value_or(kDefaultPtraceFrequency));
  if (attribute.sample_period != 0)
    period = attribute.freq != 0 ? 1'000'000'000 / attribute.sample_freq : attribute.sample_period;
  return std::max(period, kShortestPeriod);
}

}  // namespace

Result<bool> goes_through_ptrace(const SamplingOptions& options, const Target& target, bool needs_bpf) {
  const std::string_view beyond = beyond_ptrace(options, target, needs_bpf);
  if (options.call_graph == CallGraph::ptrace) {
    if (!beyond.empty())
      return usage_error(fmt::format("--call-graph ptrace does not go with {}", beyond),
                         "It samples the CPU time of a command, -p or -t. Leave one of them out.");
    if (const std::optional<Error> obstacle = ptrace_obstacle())
      return Error{"cannot record through ptrace: " + obstacle->message, obstacle->remedy};
    return true;
  }
  if (options.call_graph != CallGraph::automatic || !beyond.empty()) return false;
  const std::optional<Error> refusal = perf_events_obstacle(KernelSettings::read());
  if (!refusal)
    return bpf_sampling_obstacle(KernelSettings::read()) && !runtime_with_heap_frames(target).empty() &&
           !ptrace_obstacle();
  if (const std::optional<Error> obstacle = ptrace_obstacle())
    return Error{fmt::format("cannot record: {}, and {}", refusal->message, obstacle->message),
                 fmt::format("For perf events: {}\nFor ptrace: {}", refusal->remedy, obstacle->remedy)};
  return true;
}

Result<> add_ptrace_sampler(const SamplingOptions& options, CollectorContext& run, PtraceSettings& settings) {
  const std::string name = options.events.empty() ? "cpu-clock" : options.events.front();
  RW_ASSIGN(const EventSpec spec, parse_event(name));
  const u64 period = period_for(spec, options);
  const u64 max_frames = spec.max_stack != 0 ? spec.max_stack : options.max_stack.value_or(0);
  Profile& profile = run.profile;
  profile.properties["capture"] = "ptrace";
  if (options.call_graph == CallGraph::automatic) {
    const Error cause =
        perf_events_obstacle(KernelSettings::read())
            .value_or(Error{fmt::format("without BPF, nothing else can read {}'s functions",
                                        runtime_with_heap_frames(run.session.target())),
                            "Run under sudo, or give --call-graph dwarf for native frames alone."});
    profile.note(fmt::format(
        "Stacks were taken through ptrace, {} times a second, without kernel frames or brief processes: {}. "
        "{}",
        with_commas(std::max<u64>(1'000'000'000 / period, 1)), cause.message, cause.remedy));
  }
  run.resolver.control_capture_with(settings);
  run.session.queue().make_room_for_ring(options.ring_bytes);
  run.session.add(std::make_unique<PtraceSampler>(
      run.session,
      PtraceSampler::Options{profile.intern_event({name, EventKind::sampled, Unit::nanoseconds}), period,
                             static_cast<u32>(std::min<u64>(max_frames, ~u32{0})), options.stack_budget,
                             options.copy_share},
      settings));
  return {};
}

}  // namespace rootward
