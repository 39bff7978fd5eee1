#include "os/wall_clock.h"

#include <fmt/core.h>

#include "os/clock.h"

namespace rootward {
namespace {

constexpr u64 kWallSecond = 1'000'000'000;

std::string utc_text(u64 time, const char* format) {
  const auto seconds = static_cast<std::time_t>(time / kWallSecond);
  std::tm utc{};
  char text[32];
  return {text, std::strftime(text, sizeof text, format, ::gmtime_r(&seconds, &utc))};
}

}  // namespace

u64 wall_time_at(u64 monotonic) {
  timespec now{};
  ::clock_gettime(CLOCK_REALTIME, &now);
  return now.tv_sec * kWallSecond + now.tv_nsec - (monotonic_now() - monotonic);
}

std::string format_wall_time(u64 time) { return utc_text(time, "%FT%TZ"); }

std::optional<u64> parse_wall_time(const std::string& text) {
  std::tm utc{};
  const char* end = ::strptime(text.c_str(), "%Y-%m-%dT%H:%M:%SZ", &utc);
  if (end == nullptr || *end != '\0' || utc.tm_year < 70) return std::nullopt;
  return ::timegm(&utc) * kWallSecond;
}

std::string wall_time_stamp(u64 time) {
  return fmt::format("{}.{:03}Z", utc_text(time, "%Y%m%dT%H%M%S"), time % kWallSecond / 1'000'000);
}

}  // namespace rootward
