#include "runtimes/work_budget.h"

#include <fmt/core.h>

#include "os/clock.h"

namespace rootward {

void WorkBudget::renew(const Capture& capture) {
  u64 copied = capture.payload.size();
  for (const Segment& segment : capture.segments) copied += segment.bytes.size();
  work_ = kWorkPerWalk + kWorkPerCopiedByte * copied;
}

bool WorkBudget::keep(u64 bytes) {
  constexpr u64 kNanosecondsPerByte = 1'000'000'000 / kBytesPerSecond;
  const u64 now = monotonic_now();
  bytes_ = std::min(kBytesAtOnce, bytes_ + (now - std::exchange(refilled_at_, now)) / kNanosecondsPerByte);
  if (bytes <= bytes_) {
    bytes_ -= bytes;
    return true;
  }
  work_ = 0;
  host_.note(
      fmt::format("Process {} made more than {} MiB of names and code in a short time, so some of its "
                  "frames have no names.",
                  host_.pid(), kBytesAtOnce >> 20));
  return false;
}

}  // namespace rootward
