// Says what a profile has that an export does not.
#pragma once

#include "model/profile.h"

namespace rootward::exports {

// Adds one note, if `format` has no room for something that `samples` have. `annotate` is as for folded
// stacks.
void note_omissions(std::string_view format, bool annotate, std::span<const Sample> samples,
                    Profile& profile);

}  // namespace rootward::exports
