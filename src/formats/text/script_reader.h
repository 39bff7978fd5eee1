// Reads the text that `perf script` prints, with any choice of fields.
#pragma once

#include "model/profile.h"
#include "os/input_stream.h"

namespace rootward {

bool is_script(std::string_view start);

Result<> read_script(InputStream& input, Profile& profile, SampleSink& sink);

}  // namespace rootward
