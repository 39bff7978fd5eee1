// Raises kernel.perf_event_max_stack for the length of one recording.
#pragma once

#include "os/guardian.h"

namespace rootward {

// A guardian puts the old value back, however we end. Close all events first: the kernel
// refuses to change the limit while any has call chains.
class RaisedLimit {
 public:
  static Result<std::unique_ptr<RaisedLimit>> raise(u64 from, u64 to);

  // Fails if another profiler keeps the limit from being restored.
  Result<> restore();

 private:
  explicit RaisedLimit(u64 from) : from_(from) {}

  u64 from_;
  UniqueFd reminder_;
  std::unique_ptr<Guardian> guardian_;
};

// What the limit was before a run that raised it, has ended, and could not put it back.
std::optional<u64> unrestored_limit();

}  // namespace rootward
