// Takes the frames of tracing itself off the kernel's stacks.
#pragma once

#include "capture/copied_sample.h"
#include "symbols/kallsyms.h"

namespace rootward {

class KernelChains {
 public:
  // Also marks the stack if the kernel's limit has cut its chain.
  void trim(CopiedSample& sample);

 private:
  bool is_tracing(u64 address);

  std::optional<Kallsyms> symbols_;
  u64 limit_ = 0;
  HashMap<u64, bool> verdicts_;
};

}  // namespace rootward
