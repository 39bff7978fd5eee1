// Records with Intel PT or BTS, and decodes the trace to calls when the recording is over.
#pragma once

#include "capture/session.h"
#include "collectors/aux/aux_event.h"
#include "model/profile.h"

namespace rootward {

// `profile` must be empty. Gives the status to exit with.
Result<int> record_hardware_trace(const AuxEvent& event, const Target& target, Profile& profile,
                                  SampleSink& sink);

}  // namespace rootward
