// Runs Intel PT or BTS on a session's target, with one pair of rings for each CPU.
#pragma once

#include "capture/session.h"
#include "collectors/aux/aux_spool.h"

namespace rootward {

// `write` receives a perf.data stream.
std::unique_ptr<Source> make_aux_source(AuxEvent event, Session& session, AuxSpool::Write write);

}  // namespace rootward
