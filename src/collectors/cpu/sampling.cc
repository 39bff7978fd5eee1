#include "collectors/cpu/sampling.h"

#include <fmt/core.h>

#include <bit>
#include <cerrno>

#include "base/text.h"
#include "collectors/cpu/bpf_sampler.h"
#include "collectors/cpu/kernel_sampler.h"
#include "os/open_failure.h"

namespace rootward {
namespace {

// Not cycles: the kernel times the interrupts of hardware events, and after a few long copies it lowers
// kernel.perf_event_max_sample_rate for everyone, for good. Branch records come only with such an event.
std::string default_event(const SamplingOptions& options) {
  return options.call_graph == CallGraph::lbr ? "cycles" : "cpu-clock";
}

bool may_sample_kernel() {
  const int code = probe_perf_event(base_attribute(PERF_TYPE_SOFTWARE, PERF_COUNT_SW_CPU_CLOCK));
  return code != EACCES && code != EPERM;
}

bool happens_only_in_kernel(const perf_event_attr& attribute) {
  return attribute.type == PERF_TYPE_SOFTWARE && (attribute.config == PERF_COUNT_SW_CONTEXT_SWITCHES ||
                                                  attribute.config == PERF_COUNT_SW_CPU_MIGRATIONS);
}

class SamplerBuilder {
 public:
  SamplerBuilder(const SamplingOptions& options, Session& session, Profile& profile)
      : options_(options), session_(session), profile_(profile) {}

  Result<> build(SharedMaps& maps) {
    for (const std::string& name :
         options_.events.empty() ? std::vector{default_event(options_)} : options_.events)
      RW_TRY(add_event(name));
    if (options_.call_graph != CallGraph::frame_pointers &&
        kernel_.max_stack > kernel_.deepest_allocatable() && with_kernel_) {
      const Error cause = explain_chain_memory(kernel_);
      profile_.note(fmt::format("Kernel frames are missing: {}. Run: {}", cause.message,
                                sysctl_command(kMaxStackSysctl, 127)));
      with_kernel_frames_ = false;
    }
    session_.queue().make_room_for_ring(options_.ring_bytes);
    if (options_.call_graph == CallGraph::automatic) {
      Result<> added = add_bpf_sampler(maps);
      if (added) return added;
      profile_.note(fmt::format(
          "Stacks come from the kernel's 64 KiB dump, and longer ones are joined where that is safe: {}. {}",
          added.error().message, added.error().remedy));
    }
    return add_kernel_sampler();
  }

 private:
  Result<> add_event(const std::string& name) {
    RW_ASSIGN(EventSpec spec, parse_event(name));
    perf_event_attr& attribute = spec.attribute;
    if (attribute.sample_period == 0) set_rate(spec);
    // A frequency above the limit stays one, so that the kernel refuses it.
    if (spec.is_clock() && attribute.freq != 0 && attribute.sample_freq <= kernel_.max_sample_rate) {
      attribute.sample_period = 1'000'000'000 / attribute.sample_freq;
      attribute.freq = 0;
    }
    if (kernel_.is_at_least(6, 0)) attribute.read_format = PERF_FORMAT_LOST;
    if (spec.max_stack == 0) spec.max_stack = std::min<u64>(options_.max_stack.value_or(0), ~u32{0});
    if (!with_kernel_ && !spec.has_side && !happens_only_in_kernel(attribute)) {
      attribute.exclude_kernel = attribute.exclude_hv = 1;
      profile_.note(
          fmt::format("Kernel time is missing: kernel.perf_event_paranoid is {}, which shows an ordinary "
                      "user only user space. "
                      "Run under sudo to include it.",
                      kernel_.paranoid));
    }
    const EventId id =
        profile_.intern_event({name, EventKind::sampled, spec.is_clock() ? Unit::nanoseconds : Unit::count});
    if (events_.empty() || id > events_.back().id) events_.push_back({std::move(spec), id});
    return {};
  }

  // Events that are few and exact are taken one and all, unless the user says otherwise.
  void set_rate(EventSpec& spec) {
    perf_event_attr& attribute = spec.attribute;
    const bool is_steady = spec.is_clock() || spec.is_hardware();
    attribute.freq =
        !options_.period && (is_steady || (options_.frequency && attribute.type != PERF_TYPE_BREAKPOINT));
    attribute.sample_period =
        attribute.freq != 0
            ? options_.frequency.value_or(std::min(kDefaultFrequency, kernel_.max_sample_rate))
            : options_.period.value_or(1);
    // The kernel's timer fires no faster, whatever the period says.
    constexpr u64 kShortestClockPeriod = 10'000;
    if (spec.is_clock() && attribute.freq == 0 && attribute.sample_period < kShortestClockPeriod) {
      attribute.sample_period = kShortestClockPeriod;
      profile_.note(
          "The period of a clock event is in nanoseconds, and was raised to the shortest that the kernel "
          "has, 10,000.");
    }
  }

  // The time between ticks, if every event has one.
  u64 tick_interval() const {
    u64 shortest = ~u64{0};
    for (const auto& [spec, id] : events_) {
      if (spec.attribute.freq == 0 && !spec.is_clock()) return 0;
      shortest = std::min<u64>(shortest, spec.attribute.freq != 0 ? 1'000'000'000 / spec.attribute.sample_freq
                                                                  : spec.attribute.sample_period);
    }
    return shortest;
  }

  Result<> add_bpf_sampler(SharedMaps& maps) {
    if (std::optional<Error> obstacle = bpf_sampling_obstacle(kernel_)) return *obstacle;
    const CaptureOptions capture{.stack_budget = options_.stack_budget,
                                 .ring_bytes = options_.ring_bytes,
                                 .with_kernel_frames = with_kernel_frames_};
    const rw_sampler_config config{
        .copy_budget = options_.copy_share >= 100 ? 0 : tick_interval() / 100 * options_.copy_share,
        .clock_period = events_.size() == 1 ? events_.front().clock_period() : 0};
    std::vector<SampledEvent> events = events_;
    for (auto& [spec, id] : events) {
      // The kernel lets a program ask for the stack of a precise event only if the event has call chains.
      if (spec.attribute.precise_ip != 0) spec.attribute.sample_type |= PERF_SAMPLE_CALLCHAIN;
    }
    RW_ASSIGN(auto sampler, BpfSampler::create(capture, config, events, session_, maps));
    profile_.properties["capture"] = "bpf";
    session_.add(std::move(sampler));
    return {};
  }

  Result<> ask_for_chain(EventSpec& spec) {
    if (spec.max_stack > kernel_.max_stack &&
        !(options_.raise_limit && kernel_.max_stack >= kDeepestKernelChain))
      return explain_depth_over_limit(spec.max_stack, kernel_);
    // Always explicit: the kernel would cut its own default to 16 bits.
    const u64 depth = spec.max_stack != 0 ? spec.max_stack : kernel_.max_stack;
    spec.attribute.sample_type |= PERF_SAMPLE_CALLCHAIN;
    spec.attribute.sample_max_stack = std::min(depth, kDeepestKernelChain);
    if (kHostArch == Arch::aarch64) {  // A leaf's caller is only in the link register.
      spec.attribute.sample_type |= PERF_SAMPLE_REGS_USER;
      spec.attribute.sample_regs_user = u64{1} << aarch64::lr;
    }
    if (depth > kDeepestKernelChain)
      profile_.note(fmt::format(
          "Chains are clamped from {} to {} frames, the most that the 16-bit size of a record can hold.",
          with_commas(depth), with_commas(kDeepestKernelChain)));
    if (depth == 0)
      profile_.note(fmt::format("{} is 0, so chains have no frames. Run: {}", kMaxStackSysctl,
                                sysctl_command(kMaxStackSysctl, 127)));
    return {};
  }

  Result<> ask_for_stacks(EventSpec& spec) {
    perf_event_attr& attribute = spec.attribute;
    // With the period in its samples, a software event ignores its fixed period.
    attribute.sample_type = kKernelSampleFields | (attribute.freq != 0 ? PERF_SAMPLE_PERIOD : 0);
    // Newer kernels refuse an ordinary user a call chain without this.
    attribute.exclude_callchain_kernel = attribute.exclude_kernel;
    if (options_.call_graph == CallGraph::frame_pointers) return ask_for_chain(spec);
    if (attribute.exclude_kernel == 0 && with_kernel_frames_) {
      attribute.sample_type |= PERF_SAMPLE_CALLCHAIN;
      attribute.sample_max_stack = std::min<u64>(kernel_.max_stack, RW_MOST_KERNEL_FRAMES);
    }
    if (options_.call_graph == CallGraph::lbr) {
      attribute.sample_type |= PERF_SAMPLE_BRANCH_STACK;
      attribute.branch_sample_type = PERF_SAMPLE_BRANCH_USER | PERF_SAMPLE_BRANCH_CALL_STACK |
                                     PERF_SAMPLE_BRANCH_NO_CYCLES | PERF_SAMPLE_BRANCH_NO_FLAGS;
      return {};
    }
    attribute.sample_type |= PERF_SAMPLE_REGS_USER | PERF_SAMPLE_STACK_USER;
    attribute.sample_regs_user = perf_register_mask(kHostArch);
    attribute.sample_stack_user = options_.dump_bytes;
    return {};
  }

  Result<> add_kernel_sampler() {
    for (auto& [spec, id] : events_) RW_TRY(ask_for_stacks(spec));
    const bool with_dumps = events_.front().spec.attribute.sample_stack_user != 0;

    const u64 cpus = session_.cpus().size();
    const u64 asked = std::bit_ceil(options_.ring_bytes / cpus);
    const u64 usual = std::min<u64>((512 << 20) / cpus, with_dumps ? 16 << 20 : 4 << 20);
    const u64 allowed = kernel_.lockable_bytes().value_or(~u64{0}) / cpus;
    const u64 bytes =
        std::max(std::bit_floor(std::min(std::max(asked, usual), allowed)), kSmallestSampleRing);
    // A dump wakes us at once: the rest of its stack is read before it can change.
    RW_ASSIGN(PerfRings rings,
              PerfRings::create(session_.cpus(), bytes, kSmallestSampleRing, with_dumps ? 1 : bytes));
    if (options_.ring_bytes != 0 && rings.ring_bytes() < asked)
      profile_.note(fmt::format(
          "The buffer is {}, not {}: no more memory could be locked. Raise ulimit -l, or run under sudo.",
          format_size(rings.ring_bytes() * cpus), format_size(options_.ring_bytes)));
    if (options_.call_graph == CallGraph::dump)
      profile_.properties["dump_bytes"] = std::to_string(options_.dump_bytes);
    profile_.properties["capture"] = with_dumps                              ? "dump"
                                     : options_.call_graph == CallGraph::lbr ? "lbr"
                                                                             : "fp";
    const bool lacks_contexts = kernel_.max_contexts < 2;
    if (lacks_contexts)
      profile_.note(fmt::format(
          "kernel.perf_event_max_contexts_per_stack is {}, which drops a part of each chain. Run: {}",
          kernel_.max_contexts, sysctl_command("kernel.perf_event_max_contexts_per_stack", 8)));
    session_.add(std::make_unique<KernelSampler>(session_, std::move(rings), events_, options_.stack_budget,
                                                 lacks_contexts));
    return {};
  }

  const SamplingOptions& options_;
  Session& session_;
  Profile& profile_;
  const KernelSettings kernel_ = KernelSettings::read();
  const bool with_kernel_ = may_sample_kernel();
  bool with_kernel_frames_ = true;
  std::vector<SampledEvent> events_;
};

}  // namespace

std::optional<Error> bpf_sampling_obstacle(const KernelSettings& kernel) {
  const std::optional<Error> filter = bpf_filter_obstacle(kernel);
  return filter ? filter : bpf_obstacle(kernel);
}

Result<std::unique_ptr<RaisedLimit>> raise_limit_for(const SamplingOptions& options) {
  const u64 limit = KernelSettings::read().max_stack;
  const u64 wanted = std::min(options.max_stack.value_or(kDeepestKernelChain), kDeepestKernelChain);
  if (!options.raise_limit || options.call_graph != CallGraph::frame_pointers || wanted <= limit)
    return std::unique_ptr<RaisedLimit>();
  return RaisedLimit::raise(limit, wanted);
}

Result<> add_sampler(const SamplingOptions& options, Session& session, SharedMaps& maps, Profile& profile) {
  return SamplerBuilder(options, session, profile).build(maps);
}

}  // namespace rootward
