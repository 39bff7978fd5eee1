// The table of the branches that the processor's branch records show most often.
#pragma once

#include "model/profile.h"
#include "os/output_file.h"

namespace rootward {

// `branches` are samples as BranchOptions::branch_stack makes them, added up or not: a stack is
// the source and then the target, count is how often it was seen and value how often mispredicted.
void write_hot_branches(const Profile& profile, std::span<const Sample> branches, std::size_t most_rows,
                        bool as_json, OutputFile& out);

}  // namespace rootward
