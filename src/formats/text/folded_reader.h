// Reads folded stacks, "outermost;...;leaf WEIGHT", in the dialects that docs/reference/formats.md lists.
#pragma once

#include "model/profile.h"
#include "os/input_stream.h"

namespace rootward {

bool is_folded(std::string_view start);

Result<> read_folded(InputStream& input, Profile& profile, SampleSink& sink);

}  // namespace rootward
