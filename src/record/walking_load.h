// Chooses how many threads walk stacks: one more while walking takes most of the time, and one fewer once it
// takes little.
#pragma once

#include <algorithm>

#include "os/kernel_settings.h"

namespace rootward {

class WalkingLoad {
 public:
  // The thread that drains the rings needs a CPU too.
  explicit WalkingLoad(unsigned cpus = online_cpus().size()) : most_threads_(std::max(cpus, 2U) - 1) {}

  unsigned threads() const { return threads_; }

  void add_work(u64 start, u64 end) {
    if (window_start_ == 0) window_start_ = start;
    busy_ += end - start;
    const u64 length = end - window_start_;
    if (length < kWindow) return;
    if (busy_ > length / 2)
      threads_ = std::min(busy_ > length / 10 * 9 ? 2 * threads_ : threads_ + 1, most_threads_);
    if (busy_ < length / 5 && threads_ > 1) --threads_;
    window_start_ = end;
    busy_ = 0;
  }

 private:
  static constexpr u64 kWindow = 100'000'000;

  unsigned most_threads_;
  unsigned threads_ = 1;
  u64 window_start_ = 0;
  u64 busy_ = 0;
};

}  // namespace rootward
