// Times as perf writes them: seconds with a decimal fraction.
#pragma once

#include <optional>

#include "base/bytes.h"

namespace rootward {

// In nanoseconds, and exact, which a double would not be after three months of uptime.
inline std::optional<u64> parse_seconds(std::string_view text) {
  u64 seconds = 0;
  std::size_t at = 0;
  const auto is_digit = [&] { return at < text.size() && text[at] >= '0' && text[at] <= '9'; };
  for (; is_digit() && at < 10; ++at) seconds = seconds * 10 + (text[at] - '0');
  if (at == 0) return std::nullopt;
  u64 nanoseconds = seconds * 1'000'000'000;
  if (at == text.size()) return nanoseconds;
  if (text[at++] != '.') return std::nullopt;
  for (u32 scale = 100'000'000; is_digit(); scale /= 10) nanoseconds += u64{scale} * (text[at++] - '0');
  return at == text.size() ? std::optional(nanoseconds) : std::nullopt;
}

}  // namespace rootward
