// Takes the frames of tracing itself off the kernel's stacks.
#pragma once

#include "capture/copied_sample.h"
#include "symbols/kallsyms.h"

namespace rootward {

class KernelChains {
 public:
  // Also marks the stack if the kernel's limit, or a return probe, has cut its chain.
  void trim(CopiedSample& sample);

 private:
  enum class Role : u8 { ordinary, tracing, return_trampoline };

  Role role_of(u64 address);

  std::optional<Kallsyms> symbols_;
  u64 limit_ = 0;
  HashMap<u64, Role> roles_;
};

}  // namespace rootward
