// Pairs the starts and ends of calls, filters them, and gives each hit its stack.
#pragma once

#include "capture/kernel_chains.h"
#include "collectors/collector.h"
#include "collectors/trace/hit.h"
#include "collectors/trace/tracer_program.h"

namespace rootward::trace {

// What the BPF program said, besides the sample.
struct Report {
  rw_origin origin{};
  u32 global_tid = 0;
  u64 value = 0;  // As in tracer_wire.h.
};

// Called on the walking thread, in time order.
class HitAssembler {
 public:
  HitAssembler(CollectorContext& run, const TraceOptions& options, HitListener* listener);

  void on_report(const Report& report, CopiedSample& sample);

  // The calls that have not returned by `time` never will for us.
  void finish(u64 time);

  u64 count() const { return count_; }

  // Adds the samples of the calls that have not returned yet, and forgets those whose end was lost.
  void add_open_calls(std::vector<Sample*>& open) {
    std::erase_if(calls_, [this](const auto& entry) {
      return run_.resolver.has_ended(entry.second.hit.sample.thread);
    });
    for (auto& [tid, call] : calls_) open.push_back(&call.hit.sample);
  }

 private:
  struct OpenCall {
    Hit hit;
    bool is_launch = false;  // Counts only if it succeeds.
  };

  Hit make_hit(const Report& report, CopiedSample& sample);
  void add_stack(Hit& hit, CopiedSample& sample);
  void on_entry(const Report& report, CopiedSample& sample);
  void on_exec(const Report& report, const CopiedSample& sample);
  void abandon_call(u32 global_tid, u64 time);
  void announce(const Hit& call);
  bool passes(const Hit& hit) const;
  void deliver(Hit& hit);
  EventId event_id(const TracedEvent& event);

  CollectorContext& run_;
  const TraceOptions& options_;
  HitListener* listener_;
  std::vector<const TracedEvent*> sites_;
  std::vector<std::optional<EventId>> event_ids_;
  std::unordered_map<u32, OpenCall> calls_;  // By global thread id.
  KernelChains kernel_chains_;
  u64 count_ = 0;
};

}  // namespace rootward::trace
