// What capture.bpf.h adds to a sample, for a thread that stands still.
#pragma once

#include "runtimes/cpython/plan.h"
#include "runtimes/stopped_thread.h"

namespace rootward::cpython {

// Lists the thread's frames, and copies the code objects that are new.
void collect_from(StoppedThread& thread, const cpython_plan& plan);

}  // namespace rootward::cpython
