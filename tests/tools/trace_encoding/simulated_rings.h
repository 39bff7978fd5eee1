// Small rings for each CPU, filled as the kernel and the hardware would, and drained by the recorder's code.
#pragma once

#include <map>

#include "collectors/aux/aux_spool.h"

namespace rootward::trace_encoding {

class SimulatedRings {
 public:
  explicit SimulatedRings(const AuxEvent& event)
      : unit_(event.kind == perf::kIntelBts ? perf::kBtsRecordSize : 1) {
    perf_event_mmap_page clock{.time_mult = 1};
    clock.cap_user_time_zero = 1;
    spool_.emplace(event, clock, "GenuineIntel,6,85,4", [this](std::string_view bytes) { stream += bytes; });
  }

  void add_record(u32 cpu, std::string_view record) {
    Cpu& rings = cpus_[cpu];
    if (rings.control.data_head - rings.control.data_tail + record.size() > kRingSize) drain(cpu);
    for (const char byte : record) rings.records[rings.control.data_head++ % kRingSize] = byte;
  }

  // Gives the head after it.
  u64 add_trace(u32 cpu, std::string_view trace) {
    Cpu& rings = cpus_[cpu];
    __u64& head = rings.control.aux_head;
    for (; !trace.empty(); trace.remove_prefix(unit_)) {
      if (head - rings.control.aux_tail > kRingSize * 2 / 3) drain(cpu);
      if (const u64 left = kRingSize - head % kRingSize; left < unit_) head += left;
      std::memcpy(&rings.trace[head % kRingSize], trace.data(), unit_);
      head += unit_;
    }
    return head;
  }

  void drain(u32 cpu) {
    Cpu& rings = cpus_[cpu];
    spool_->drain({&rings.control, rings.records, rings.trace, cpu}, 1'000'000'000);
  }

  std::string stream;

 private:
  static constexpr std::size_t kRingSize = 512;

  struct Cpu {
    perf_event_mmap_page control{};
    u8 records[kRingSize] = {};
    u8 trace[kRingSize] = {};
  };

  std::size_t unit_;
  std::map<u32, Cpu> cpus_;
  std::optional<AuxSpool> spool_;
};

}  // namespace rootward::trace_encoding
