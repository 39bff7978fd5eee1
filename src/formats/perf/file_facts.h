// Puts what a perf.data file says about itself into a profile's words.
#pragma once

#include "formats/perf/record_stream.h"

namespace rootward::perf {

constexpr std::string_view kOffCpuEventName = "offcpu-time";

Event event_of(const Attribute& attribute);

// Sets the profile's properties.
void describe_recording(const FileInfo& info, Profile& profile);

// Both add counters and notes.
void describe_damage(const Damage& damage, Profile& profile);
void count_mishap(Profile& profile, const std::string& counter, u64 count, std::string_view sentence);

std::string why_no_samples(const FileInfo& info, bool has_aux_trace);

}  // namespace rootward::perf
