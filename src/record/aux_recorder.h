// Records with Intel PT or BTS, and decodes the trace to calls when the recording is over.
#pragma once

#include "capture/session.h"
#include "collectors/aux/aux_event.h"
#include "model/profile.h"

namespace rootward {

// `profile` must be empty. Gives the status to exit with. Until it has been decoded, the trace is in a
// perf.data file that outlasts a killed recorder; `on_spool` is told its path.
Result<int> record_hardware_trace(const AuxEvent& event, const Target& target, Profile& profile,
                                  SampleSink& sink, const std::function<void(const std::string&)>& on_spool);

}  // namespace rootward
