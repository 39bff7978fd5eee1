// The files that a running process may have loaded code from.
#pragma once

#include <functional>

#include "binary/process_view.h"
#include "process/live_process.h"

namespace rootward {

// Opens its program, the files that it has mapped or open, and those that its command line names, as
// open_mapped_file() does. Stops when `visit` returns true. `maps` are the process's.
void for_each_file_at_hand(i32 pid, const ProcessView::Ptr& view, std::span<const MapsLine> maps,
                           const std::function<bool(const MappingEvent&)>& visit);

}  // namespace rootward
