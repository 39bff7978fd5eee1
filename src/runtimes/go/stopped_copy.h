// The hooks of capture.bpf.h, for a thread that stands still.
#pragma once

#include "runtimes/plan.h"
#include "runtimes/stopped_thread.h"

namespace rootward::go {

u64 stack_end_in(StoppedThread& thread, const rw_plan& plan, u64 sp);
void collect_from(StoppedThread& thread, const rw_plan& plan, u64 sp);

}  // namespace rootward::go
