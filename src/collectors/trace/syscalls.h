// System calls by name, with their parameters.
#pragma once

#include "collectors/trace/event.h"

namespace rootward::trace {

// Those that the kernel's headers name, then "syscall_N" for the numbers of newer kernels.
std::vector<std::string> syscall_names(bool with_unnamed);

// Nothing if there is none of that name.
std::optional<TracedEvent> describe_syscall(std::string_view name);

// Whether its arguments and its stack are gone by the time that it ends, if it ever does.
bool replaces_registers(const TracedEvent& syscall);
bool never_returns(const TracedEvent& syscall);

}  // namespace rootward::trace
