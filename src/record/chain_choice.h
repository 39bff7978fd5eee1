// Whether chains of frame pointers would leave a target's frames without names.
#pragma once

#include "capture/target.h"

namespace rootward {

// True if the command names a program whose runtime needs copies of the stack, or if a process that we attach
// to has mapped one.
bool needs_stack_copies(Target target);

}  // namespace rootward
