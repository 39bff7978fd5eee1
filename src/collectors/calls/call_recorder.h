// Records every call of chosen functions, from probes.
#pragma once

#include "collectors/calls/call_source.h"
#include "record/live_run.h"

namespace rootward {

// Runs `run` with a CallSource. `also`, if not null, receives each call too. Gives the status to exit with.
// The profile's frames are named only if `run` was made with names_at_once.
Result<int> record_calls(const CallTraceOptions& options, LiveRun& run, SampleSink* also);

}  // namespace rootward
