// The clock of every live record.
#pragma once

#include <ctime>

#include "base/bytes.h"

namespace rootward {

// In nanoseconds.
inline u64 monotonic_now() {
  timespec now{};
  ::clock_gettime(CLOCK_MONOTONIC, &now);
  return now.tv_sec * 1'000'000'000ULL + now.tv_nsec;
}

}  // namespace rootward
