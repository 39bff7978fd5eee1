// The open perf events of a sampler: every event, on every thread and CPU.
#pragma once

#include "capture/event_spec.h"
#include "capture/source.h"
#include "os/perf_event.h"

namespace rootward {

struct SampledEvent {
  EventSpec spec;  // With its whole attribute.
  EventId id = 0;  // In the profile.
};

class SampledEvents {
 public:
  SampledEvents(std::vector<SampledEvent> events, const PerfRings& rings)
      : events_(std::move(events)), rings_(rings) {}

  // With `program`, a BPF program's descriptor, that runs instead of the kernel's sampling.
  Result<> open(const EventScope& scope, int program = -1);
  void enable();
  void disable();

  // The event that the kernel's `id` stands for, or null.
  const SampledEvent* find(u64 id);

  // A thread born during an attach can have an event both inherited and opened
  // on it. The first of the two to be heard from is the one that counts.
  bool is_duplicate(u64 id, i32 tid);

  // Fills in the sample's event and value. `period` is that of an event with a frequency.
  static void weigh(const SampledEvent& event, u64 period, RawSample& raw);

  // The kernel's own count as of disable(), where it has one (Linux 6.0 and later): samples that
  // found no room in a ring and, on some kernels, a clock's ticks that it passed over.
  u64 lost() const { return lost_; }

 private:
  struct Opened {
    u32 event = 0;
    u32 cpu = 0;
  };

  std::vector<SampledEvent> events_;
  const PerfRings& rings_;
  std::vector<UniqueFd> descriptors_;
  HashMap<u64, Opened> by_id_;
  HashMap<u64, u64> first_heard_;
  u64 lost_ = 0;
  bool starts_at_exec_ = false;
  bool may_overlap_ = false;
};

}  // namespace rootward
