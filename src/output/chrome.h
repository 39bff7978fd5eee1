// Writes a timeline in the JSON of Chrome's trace events, which Perfetto opens.
#pragma once

#include "model/profile.h"
#include "os/output_file.h"

namespace rootward {

// `samples` are one event's, in the order in which they were read and not added up.
void write_chrome_trace(const Profile& profile, std::span<const Sample> samples, OutputFile& out);

}  // namespace rootward
