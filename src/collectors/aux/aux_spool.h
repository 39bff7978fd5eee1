// Drains the rings of tracing hardware into a perf.data stream.
//
// Hardware writes far faster than a trace can be decoded, so that waits for the end.
#pragma once

#include <functional>

#include "collectors/aux/aux_event.h"
#include "formats/perf/encode.h"

namespace rootward {

// An event's ring of records, and the one that its hardware writes to.
struct AuxRings {
  perf_event_mmap_page* control = nullptr;
  Bytes records;
  Bytes trace;
  u32 cpu = 0;
};

class AuxSpool {
 public:
  using Write = std::function<void(std::string_view)>;

  // `clock` is any of the rings' first page. `cpu_id` is as in PtSettings.
  AuxSpool(const AuxEvent& event, const perf_event_mmap_page& clock, const std::string& cpu_id, Write write);

  // For a process that was running already.
  void add_mapping(const MappingEvent& mapping);
  void add_task(const TaskEvent& task);

  // `tsc` is the time stamp counter now. Says whether there was any trace.
  bool drain(const AuxRings& rings, u64 tsc);

 private:
  perf::Attribute attribute_;
  std::size_t unit_;
  Write write_;
};

}  // namespace rootward
