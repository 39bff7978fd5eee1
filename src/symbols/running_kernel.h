// What the kernel of this machine says about its own code.
#pragma once

#include <vector>

#include "symbols/kallsyms.h"

namespace rootward {

struct LoadedModule {
  std::string name;
  u64 start = 0;  // 0 if the kernel hides it.
  u64 size = 0;
};

std::vector<LoadedModule> loaded_modules();

// In hex; empty if unknown. An empty `module` is the kernel itself.
std::string running_build_id(std::string_view module = {});

// Empty if the kernel hides its addresses from this user.
Kallsyms read_running_kallsyms();

// The same, from a private copy where there is one: the kernel takes longer to
// list its symbols than a short recording takes in all. The copy is right for
// the kernel and `modules`, but not for BPF programs, which come and go.
Kallsyms cached_running_kallsyms(const std::vector<LoadedModule>& modules);

}  // namespace rootward
