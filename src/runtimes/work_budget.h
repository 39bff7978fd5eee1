// How much time and memory one process can make a runtime spend.
//
// The process lays out its stacks and its runtime's structures as it likes. Each single loop and
// read has a bound, but they nest, so their product needs one too. Ordinary programs stay far below it.
#pragma once

#include <algorithm>
#include <utility>

#include "runtimes/runtime.h"

namespace rootward {

class WorkBudget {
 public:
  // The unit of work is about one instruction followed, or one small read of the process.
  static constexpr u64 kWorkPerWalk = 100'000;
  static constexpr u64 kWorkPerCopiedByte = 4;

  static constexpr u64 kBytesAtOnce = 256 << 20;
  static constexpr u64 kBytesPerSecond = 1 << 20;

  explicit WorkBudget(Host& host) : host_(host) {}

  // Starts a walk of `capture`.
  void renew(const Capture& capture);

  // After one request is refused, all further work in this walk is refused too.
  bool work(u64 units) {
    work_ -= std::min(work_, units);
    return work_ != 0;
  }

  // Charges memory that is kept after the walk.
  bool keep(u64 bytes);

 private:
  Host& host_;
  u64 work_ = kWorkPerWalk;
  u64 bytes_ = kBytesAtOnce;
  u64 refilled_at_ = 0;
};

}  // namespace rootward
