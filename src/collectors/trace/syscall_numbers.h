// The system calls that the kernel's headers named when this was built.
#pragma once

#include "base/bytes.h"

namespace rootward::trace {

struct SyscallNumber {
  std::string_view name;
  u32 number = 0;
};

// By name. generated.cmake writes its definition.
std::span<const SyscallNumber> syscall_numbers();

}  // namespace rootward::trace
