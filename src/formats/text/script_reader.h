// Reads the text that `perf script` prints, with any choice of fields.
#pragma once

#include "base/input_stream.h"
#include "model/profile.h"

namespace rootward {

bool is_script(std::string_view start);

Result<> read_script(InputStream& input, Profile& profile, SampleSink& sink);

}  // namespace rootward
