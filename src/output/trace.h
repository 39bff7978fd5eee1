// What `rootward trace` prints.
#pragma once

#include <memory>

#include "collectors/trace/hit.h"
#include "os/output_file.h"

namespace rootward::trace {

// A line for each hit, with its stack below it. Times count from the first.
std::unique_ptr<HitListener> make_line_printer(const Profile& profile, OutputFile& out);

// JSON Lines: an object for each hit, when it is complete.
std::unique_ptr<HitListener> make_json_printer(const Profile& profile, OutputFile& out);

// At the end, the counts and durations of each event: a table, or an object for each.
std::unique_ptr<HitListener> make_summary_printer(OutputFile& out, bool as_json);

}  // namespace rootward::trace
