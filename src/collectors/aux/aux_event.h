// The events of tracing hardware, such as intel_pt/cyc=1/u, and what sysfs says about them.
#pragma once

#include <linux/perf_event.h>

#include <vector>

#include "base/result.h"
#include "formats/perf/trace_info.h"

namespace rootward {

struct AuxEvent {
  std::string name;
  perf::TraceKind kind = perf::kIntelPt;
  perf_event_attr attribute{};
  std::vector<u64> info;  // Of the AUXTRACE_INFO record. The clock's fields come from a ring.
};

bool is_aux_event(std::string_view text);

Result<AuxEvent> parse_aux_event(const std::string& text,
                                 const std::string& devices = "/sys/bus/event_source/devices");

}  // namespace rootward
