// The functions of the BPF programs that are loaded. Asking for them is far quicker than listing all of the
// kernel's symbols.
#pragma once

#include <optional>
#include <string>

#include "base/bytes.h"

namespace rootward {

struct BpfFunction {
  std::string name;  // As in /proc/kallsyms.
  u64 address = 0;
};

// Nothing without CAP_SYS_ADMIN.
std::optional<BpfFunction> bpf_function_at(u64 address);

}  // namespace rootward
