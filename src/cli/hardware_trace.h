// `record` with an event of tracing hardware, which gives calls instead of samples.
#pragma once

#include "capture/session.h"

namespace rootward {

bool names_hardware_trace(const std::vector<std::string>& events);

Result<int> record_hardware_trace_command(const Target& target, const std::vector<std::string>& events,
                                          const std::string& path);

}  // namespace rootward
