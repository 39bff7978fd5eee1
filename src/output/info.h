// What a profile holds, and how many of its stacks are whole.
#pragma once

#include "analysis/tally.h"
#include "output/json_writer.h"
#include "output/terminal.h"

namespace rootward {

// "1.25 s", "3.0 MiB" or "12,000".
std::string format_amount(double amount, Unit unit);

// The fields samples, whole, joined, kernel_only, unverified, truncated and max_depth.
void write_quality_fields(const StackCounts& quality, JsonWriter& json);

void write_info_json(const Profile& profile, const Tally& tally, OutputFile& out);
void write_info_text(const Profile& profile, const Tally& tally, const Terminal& terminal, OutputFile& out);

}  // namespace rootward
