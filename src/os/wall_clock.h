// Times of day, as nanoseconds since 1970 and as text. Always UTC.
#pragma once

#include <optional>
#include <string>

#include "base/bytes.h"

namespace rootward {

// The time of day at a recent reading of monotonic_now().
u64 wall_time_at(u64 monotonic);

// "2026-12-25T08:00:00Z".
std::string format_wall_time(u64 time);
std::optional<u64> parse_wall_time(const std::string& text);

// "20261225T080000.123Z", for names of files.
std::string wall_time_stamp(u64 time);

}  // namespace rootward
