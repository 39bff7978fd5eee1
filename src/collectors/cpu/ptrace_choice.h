// When samples are taken through ptrace, and with what options.
#pragma once

#include "collectors/collector.h"
#include "collectors/cpu/sampling.h"

namespace rootward {

class PtraceSettings;

// A stop costs a thread far more than a perf event does.
constexpr u64 kDefaultPtraceFrequency = 99;

// Whether the run is to go through ptrace: the user asks for that, or it can do without perf events, and
// they are refused or would miss a runtime's frames. `needs_bpf` if it also traces or records waits. No other
// thread may be running.
Result<bool> goes_through_ptrace(const SamplingOptions& options, const Target& target, bool needs_bpf);

// `settings` must outlive the run's resolver.
Result<> add_ptrace_sampler(const SamplingOptions& options, CollectorContext& run, PtraceSettings& settings);

}  // namespace rootward
