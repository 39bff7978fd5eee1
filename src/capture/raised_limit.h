// Raises kernel.perf_event_max_stack for the length of one recording.
#pragma once

#include <memory>

#include "base/file.h"

namespace rootward {

// A small process of its own puts the old value back when we go, so that it
// happens however we end, even by SIGKILL. Close all events first: the kernel
// refuses to change the limit while any has call chains.
class RaisedLimit {
 public:
  static Result<std::unique_ptr<RaisedLimit>> raise(u64 from, u64 to);
  RaisedLimit(const RaisedLimit&) = delete;
  ~RaisedLimit();

  // Fails if another profiler keeps the limit from being restored.
  Result<> restore();

 private:
  explicit RaisedLimit(u64 from) : from_(from) {}

  u64 from_;
  int guardian_ = -1;
  UniqueFd lifeline_;
};

}  // namespace rootward
