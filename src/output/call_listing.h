// Lists every call of a trace, indented by its depth, with its times.
#pragma once

#include "model/profile.h"
#include "os/output_file.h"

namespace rootward {

void write_call_listing(const Profile& profile, std::span<const Sample> calls, OutputFile& out);

}  // namespace rootward
