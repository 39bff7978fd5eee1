// Reads the branches that `perf script -F +flags` prints, and makes calls of them.
#pragma once

#include "model/profile.h"
#include "os/input_stream.h"

namespace rootward {

bool is_branch_text(std::string_view start);

Result<> read_branch_text(InputStream& input, Profile& profile, SampleSink& sink);

}  // namespace rootward
