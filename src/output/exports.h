// Writes samples one by one, for tools that show them in time. The samples are in order of time.
#pragma once

#include "analysis/tally.h"
#include "os/output_file.h"

namespace rootward {

// speedscope recurses over stacks, and a browser gives up a few thousand frames past this.
constexpr u32 kSpeedscopeDepth = 3000;

// Both take one event's samples, and make a track for each thread. The first
// gives the number of samples deeper than kSpeedscopeDepth, which it writes whole.
u64 write_speedscope(const Profile& profile, std::span<const Sample> samples, Weight weight,
                     const std::string& title, OutputFile& out);
void write_firefox(const Profile& profile, std::span<const Sample> samples, Weight weight,
                   const std::string& title, OutputFile& out);

// As `perf script --ns -F +pid` would, for any events.
void write_script(const Profile& profile, std::span<const Sample> samples, OutputFile& out);

}  // namespace rootward
