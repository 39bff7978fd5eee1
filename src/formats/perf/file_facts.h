// Puts what a perf.data file says about itself into a profile's words.
#pragma once

#include "formats/perf/record_stream.h"

namespace rootward::perf {

constexpr std::string_view kOffCpuEventName = "offcpu-time";

Event event_of(const Attribute& attribute, Dialect dialect);

// In the files that we write, an attribute's otherwise unused clockid holds its event's kind and unit.
i32 encode_kind_and_unit(const Event& event);

// Notes which fields of the file's samples no report shows.
void note_unread_fields(const FileInfo& info, Profile& profile);

// Sets the profile's properties.
void describe_recording(const FileInfo& info, Profile& profile);

// Both add counters and notes.
void describe_damage(const Damage& damage, Profile& profile);
void count_error(Profile& profile, const std::string& counter, u64 count, std::string_view sentence);

std::string why_no_samples(const FileInfo& info, bool has_aux_trace);

}  // namespace rootward::perf
