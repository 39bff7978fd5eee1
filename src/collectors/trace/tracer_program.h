// Loads bpf/tracer.bpf.c with just what one run needs, and tells it what to trace.
#pragma once

#include "capture/bpf_capture.h"
#include "capture/session.h"
#include "collectors/trace/event.h"

namespace rootward::trace {

constexpr u64 kDefaultTraceRing = 64 << 20;
constexpr u64 kLargestTraceRing = 1 << 30;

struct TraceOptions {
  bool has_filter() const { return least_duration != 0 || only_failed; }
  bool has(Origin origin) const;

  // Those of on_*() that the run needs, in the order in which they are to be attached.
  std::vector<std::string> tracepoint_programs(const Target& target) const;

  TracedEvents events;  // Each with `with_stack` set.
  bool off_cpu = false;
  u64 least_duration = 0;
  bool only_failed = false;
  bool with_text = false;  // Whether to copy what arguments point to.
  u32 max_stack = 0;
  u64 stack_budget = kDefaultStackBudget;
  u64 ring_bytes = kDefaultTraceRing;
  u64 copy_share = 100;  // For waits, in percent of the program's time.
};

// What the BPF program calls `options.events[index]`.
u32 site_of(const TraceOptions& options, std::size_t index);

// The processes that the target names, or -1 for all.
std::vector<i32> target_processes(const Session& session);

Result<std::unique_ptr<BpfCapture>> load_tracer_program(const TraceOptions& options, const Session& session,
                                                        ProcessSettingsMap& processes);

}  // namespace rootward::trace
