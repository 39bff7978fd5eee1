// The kernel starts a set-user-id program without its privileges if the thread is traced. A thread that we
// ask to stop can be in an exec already, and is then made to exec again before the program has run at all.
#pragma once

#include "base/bytes.h"

namespace rootward::ptracing {

// Whether the thread's program is set-user-id or set-group-id, or has file capabilities.
bool runs_privileged_file(i32 tid);

// For a thread that stands at its program's first instruction. The exec follows once it is let go.
void prepare_to_exec_again(i32 tid);

}  // namespace rootward::ptracing
