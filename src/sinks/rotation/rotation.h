// A long recording cut into periods, each with a file of its own that needs no other.
#pragma once

#include <functional>

#include "model/stack_quality.h"

namespace rootward {

struct Period {
  std::string path;  // Of its recording.
  u64 start = 0;     // In nanoseconds since 1970.
  u64 duration = 0;
  Profile profile{};  // Without frames.
  StackQuality quality{};
};

struct Rotation {
  u64 length = 0;  // Of a period, in nanoseconds.

  // Where to record the period that begins at `start`.
  std::function<std::string(u64 start)> path_of;

  // Given each period once its recording is complete, one at a time and in order, on a thread that
  // holds up no other. A failure ends the recording.
  std::function<Result<>(const Period&)> on_end;
};

}  // namespace rootward
