// Asks a launched node to name its code.
#pragma once

#include <optional>

#include "runtimes/launch_request.h"

namespace rootward::v8 {

std::optional<LaunchRequest> ask_for_map(const std::vector<std::string>& command, bool uses_bpf);

}  // namespace rootward::v8
