// Writes the profiles of pprof.
#pragma once

#include "model/profile.h"
#include "os/output_file.h"

namespace rootward {

struct PprofSpan {
  u64 duration = 0;
  u64 start = 0;                   // In nanoseconds since 1970. If 0, the profile's "started" is used.
  std::optional<EventId> event{};  // For when there are no samples to tell it.
};

// Writes a gzipped profile of `samples`, which are all of one event. Sum them first (Tally) for a smaller
// file.
void write_pprof(const Profile& profile, std::span<const Sample> samples, const PprofSpan& span,
                 OutputFile& out);

}  // namespace rootward
