// Takes the frames of tracing itself off the kernel's stacks.
#pragma once

#include "capture/copied_sample.h"
#include "symbols/kallsyms.h"

namespace rootward {

class KernelChains {
 public:
  // Also marks the stack if the kernel's limit, or a return probe, has cut its chain.
  void trim(CopiedSample& sample);

  // Only the last of those. Before Linux 5.16, the kernel loses the caller of a function with a return probe.
  void mark_lost_callers(CopiedSample& sample);

 private:
  enum class Role : u8 { ordinary, tracing, return_trampoline };

  Role role_of(u64 address);

  std::optional<Kallsyms> symbols_;
  std::optional<u64> limit_;
  HashMap<u64, Role> roles_;
};

}  // namespace rootward
