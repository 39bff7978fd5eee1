// Follows Intel Processor Trace through the code, asking libipt at each conditional or indirect branch.
#pragma once

#include "hwtrace/aux_queue.h"
#include "hwtrace/follower.h"

namespace rootward::branches {

// From the time stamp counter to the recording's clock.
struct TscClock {
  u64 scale(u64 ticks) const {
    return (ticks >> shift) * multiplier + (((ticks & ((u64{1} << shift) - 1)) * multiplier) >> shift);
  }

  u64 shift = 0;  // Below 64.
  u64 multiplier = 0;
  u64 zero = 0;
};

struct PtSettings {
  std::optional<TscClock> clock;  // None if the trace has no usable times.
  std::string cpu_id;             // As in "GenuineIntel,6,85,4". It decides which errata apply.
  u8 mtc_period = 0;
  u32 tsc_ticks = 0;  // Time stamp counter ticks in `crystal_ticks` of the clock of MTC packets.
  u32 crystal_ticks = 0;
  u8 nominal_ratio = 0;
};

// False in a build without libipt, where make_pt_decoder() gives null.
bool can_decode_pt();

std::unique_ptr<TraceDecoder> make_pt_decoder(AuxQueue& queue, Follower& follower,
                                              const PtSettings& settings);

}  // namespace rootward::branches
