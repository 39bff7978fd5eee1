// Writes folded stacks: "comm;outermost;...;leaf WEIGHT".
#pragma once

#include "analysis/tally.h"
#include "os/output_file.h"

namespace rootward {

// `annotate` marks kernel, JIT and inlined frames.
void write_folded(const Profile& profile, std::span<const Sample> samples, Weight weight, bool annotate,
                  OutputFile& out);

}  // namespace rootward
