// Says why the kernel refused an event, which its errno alone rarely does.
#pragma once

#include <linux/perf_event.h>

#include "os/kernel_settings.h"
#include "os/perf_event.h"

namespace rootward {

struct OpenFailure {
  int code = 0;  // The errno.
  perf_event_attr attribute{};
  EventScope scope;
  std::string event_name;  // Empty for an event that the user did not ask for.
};

Error explain_open_failure(const OpenFailure& failure, const KernelSettings& kernel);

// Why this user may not open even the plainest event on its own process, in one line each for cause and
// remedy. Nothing if it may.
std::optional<Error> perf_events_obstacle(const KernelSettings& kernel);

// Nothing unless a seccomp filter refuses the bpf system call.
std::optional<Error> bpf_filter_obstacle(const KernelSettings& kernel);

// The error for when even the smallest rings, of `ring_bytes`, could not be mapped.
Error explain_ring_failure(u64 ring_bytes, const KernelSettings& kernel);

// A chain of `depth` frames was asked for, above kernel.perf_event_max_stack.
Error explain_depth_over_limit(u64 depth, const KernelSettings& kernel);

// The kernel could not allocate its call-chain buffers.
Error explain_chain_memory(const KernelSettings& kernel);

// What the host of this guest must do for it to have hardware counters.
std::string guest_pmu_advice(const KernelSettings& kernel);

}  // namespace rootward
