// The open perf events of a sampler: every event, on every thread and CPU.
#pragma once

#include <random>

#include "capture/event_spec.h"
#include "os/perf_event.h"

namespace rootward {

struct SampledEvent {
  // The mean time between a clock's ticks; 0 for any other event.
  u64 clock_period() const {
    return spec.is_clock() && spec.attribute.freq == 0 ? spec.attribute.sample_period : 0;
  }

  EventSpec spec;  // With its whole attribute.
  EventId id = 0;  // In the profile.
};

class SampledEvents {
 public:
  enum Which : u8 { all, clocks, all_but_clocks };

  // With `program`, a BPF program's descriptor, that runs instead of the kernel's sampling.
  SampledEvents(std::vector<SampledEvent> events, const PerfRings& rings, int program = -1)
      : events_(std::move(events)), rings_(rings), program_(program) {}

  const std::vector<SampledEvent>& events() const { return events_; }

  Result<> open(const EventScope& scope, Which which = all);
  void enable();
  void disable();

  // Replaces the events that watch all of `cpu`.
  Result<> reopen(int cpu);

  // The event that the kernel's `id` stands for, or null.
  const SampledEvent* find(u64 id);

  // A thread born during an attach can have an event both inherited and opened
  // on it. The first of the two to be heard from is the one that counts.
  bool is_duplicate(u64 id, i32 tid);

  // The kernel's own count, where it has one (Linux 6.0 and later), of the samples that found no room in a
  // ring or could not run the program. It takes a system call for each event.
  u64 read_lost(Which which);
  std::size_t size() const { return descriptors_.size(); }

 private:
  struct Opened {
    u32 event = 0;
    u32 counter = 0;  // Tells apart the events and timers of one thread and CPU.
    int cpu = 0;
    bool may_overlap = false;
  };

  struct Descriptor {
    UniqueFd fd;
    u32 event = 0;
    EventScope scope;
  };

  bool is_among(u32 event, Which which) const;
  Result<> open_one(u32 event, u32 counter, const perf_event_attr& attribute, const EventScope& scope);

  std::vector<SampledEvent> events_;
  const PerfRings& rings_;
  const int program_;
  std::vector<Descriptor> descriptors_;
  std::optional<std::pair<EventScope, Which>> on_whole_cpus_;
  HashMap<u64, Opened> by_id_;
  HashMap<std::array<u32, 3>, u64> first_heard_;  // By thread, CPU and counter.
  std::minstd_rand random_{std::random_device{}()};
};

}  // namespace rootward
