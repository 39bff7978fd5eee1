// Loads bpf/tracer.bpf.c with just what one run needs, and tells it what to trace.
#pragma once

#include "capture/paired_hits.h"
#include "capture/session.h"
#include "collectors/trace/event.h"

namespace rootward::trace {

struct TraceOptions {
  bool has_filter() const { return least_duration != 0 || only_failed; }
  bool has(Origin origin) const;

  // Those of on_*() that the run needs, in the order in which they are to be attached.
  std::vector<std::string> tracepoint_programs(const Target& target) const;

  TracedEvents events;  // Each with `with_stack` set.
  u64 least_duration = 0;
  bool only_failed = false;
  bool with_text = false;  // Whether to copy what arguments point to.
  u32 max_stack = 0;
  u64 stack_budget = kDefaultStackBudget;
  u64 ring_bytes = kDefaultTraceRing;
};

// What the BPF program calls `options.events[index]`.
u32 site_of(const TraceOptions& options, std::size_t index);

// The processes that the target names, or -1 for all.
std::vector<i32> target_processes(const Session& session);

Result<std::unique_ptr<BpfCapture>> load_tracer_program(const TraceOptions& options, const Session& session,
                                                        SharedMaps& maps);

}  // namespace rootward::trace
