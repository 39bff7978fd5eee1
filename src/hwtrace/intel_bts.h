// Decodes the records of Intel's Branch Trace Store: a source and a target for each taken branch.
#pragma once

#include "hwtrace/aux_queue.h"
#include "hwtrace/follower.h"

namespace rootward::branches {

std::unique_ptr<TraceDecoder> make_bts_decoder(AuxQueue& queue, Follower& follower);

}  // namespace rootward::branches
