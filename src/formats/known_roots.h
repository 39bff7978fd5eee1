// Judges stacks from formats that do not say how they ended.
#pragma once

#include "model/profile.h"

namespace rootward {

// `root` if a thread of a program starts in this function, `kernel_only` if one
// of the kernel does, and otherwise `unverified`.
StackEnd end_at_function(std::string_view outermost);

// The reason in "[truncated: REASON]", or in the marker of another profiler.
std::optional<StackEnd> end_marked_by(std::string_view frame_name);

}  // namespace rootward
