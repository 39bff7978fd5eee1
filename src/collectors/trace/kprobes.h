// Probes on the kernel's functions.
#pragma once

#include <linux/perf_event.h>

#include "collectors/trace/event.h"

namespace rootward::trace {

// Fails if this kernel has no kprobes.
Result<std::vector<std::string>> kernel_function_names();

// `function` is a glob, or NAME+OFFSET. The parameters are those that the kernel's BTF gives.
Result<TracedEvents> find_kprobes(const std::string& function, bool at_return);

// It points into `event`.
Result<perf_event_attr> kprobe_attribute(const TracedEvent& event, bool at_return);

// Why the kernel answered that with errno value `code`.
Error explain_kprobe_failure(const TracedEvent& event, int code);

}  // namespace rootward::trace
