#include "collectors/cpu/cpu_collector.h"

#include <fmt/core.h>

#include <bit>

#include "base/text.h"
#include "collectors/cpu/kernel_sampler.h"
#include "collectors/cpu/ptrace_choice.h"
#include "collectors/cpu/ptrace_sampler.h"

namespace rootward {
namespace {

std::string advice_without_samples(const SamplingOptions& options, u64 usual_frequency, u64 length) {
  const auto measures_time = [](const std::string& name) {
    const Result<EventSpec> spec = parse_event(name);
    return spec && spec->is_clock();
  };
  if (!std::all_of(options.events.begin(), options.events.end(), measures_time))
    return "The events did not happen often enough to be sampled. Record for longer, or choose others.";
  const u64 period = options.period.value_or(1'000'000'000 / options.frequency.value_or(usual_frequency));
  if (length / 50 < period)
    return "Nothing ran for long enough to be sampled. Record for longer, or raise the rate with -F.";
  return fmt::format(
      "The target used next to no CPU time in {}. To see where it waits, record with --off-cpu{}.",
      format_duration(static_cast<double>(length)),
      bpf_obstacle(KernelSettings::read()) ? ", which needs root and BPF" : "");
}

std::string advice_on_cut_chains(const SamplingOptions& options) {
  const u64 limit = KernelSettings::read().max_stack;
  const u64 depth = options.max_stack.value_or(options.raise_limit ? kDeepestKernelChain : limit);
  if (depth >= kDeepestKernelChain)
    return "No deeper chain fits in a record. Leave out --call-graph fp to get stacks of any depth.";
  const u64 next = std::min(std::max<u64>(std::bit_ceil(depth + 1), 512), kDeepestKernelChain);
  if (next <= limit) return fmt::format("Chains were cut at {} frames. Try --max-stack {}.", depth, next);
  return fmt::format("Chains were cut at {} frames, and {} is {}. Try --max-stack {} --raise-limit.", depth,
                     kMaxStackSysctl, limit, next);
}

}  // namespace

CpuCollector::CpuCollector(SamplingOptions options, bool through_ptrace)
    : options_(std::move(options)),
      ptrace_settings_(through_ptrace ? std::make_unique<PtraceSettings>() : nullptr) {}

CpuCollector::~CpuCollector() = default;

// Through ptrace, the runtimes get all that the BPF program would have copied for them.
Collector::Stacks CpuCollector::stacks() const {
  const bool uses_bpf =
      options_.call_graph == CallGraph::automatic && !bpf_sampling_obstacle(KernelSettings::read());
  return uses_bpf || ptrace_settings_ ? Stacks::copied_by_bpf : Stacks::from_the_kernel;
}

Result<> CpuCollector::attach(CollectorContext& run) {
  profile_ = &run.profile;
  rate_limit_before_ = KernelSettings::read().max_sample_rate;
  if (ptrace_settings_) return add_ptrace_sampler(options_, run, *ptrace_settings_);
  return add_sampler(options_, run.session, run.maps, run.profile);
}

Result<> CpuCollector::finish(const StackQuality& quality, u64 length) {
  if (options_.call_graph == CallGraph::frame_pointers && quality.ended(StackEnd::max_stack) > 0)
    profile_->note(advice_on_cut_chains(options_));
  if (quality.samples() == 0 && !quality.has_unsampled_time() && profile_->lost == 0)
    profile_->note(advice_without_samples(
        options_, ptrace_settings_ ? kDefaultPtraceFrequency : kDefaultFrequency, length));
  if (const u64 limit = KernelSettings::read().max_sample_rate; limit < rate_limit_before_)
    profile_->note(fmt::format(
        "The kernel lowered its limit on the rate to {} for everyone, since the interrupts of hardware "
        "events "
        "were slow. To restore it: {}",
        with_commas(limit),
        sysctl_command("kernel.perf_event_max_sample_rate", static_cast<i64>(rate_limit_before_))));
  return {};
}

}  // namespace rootward
