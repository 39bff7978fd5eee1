// The roles that a processor's calling convention gives to its registers.
#pragma once

#include "model/capture.h"

namespace rootward {

// Registers have their DWARF numbers.
struct Abi {
  unsigned sp;
  unsigned fp;
  unsigned return_address;  // On x86-64 this is a column of the tables only.
  unsigned result;
  i32 call_pushes;  // Bytes.
};

constexpr Abi abi_of(Arch arch) {
  return arch == Arch::aarch64 ? Abi{aarch64::sp, aarch64::fp, aarch64::lr, 0, 0}
                               : Abi{x86_64::rsp, x86_64::rbp, x86_64::rip, x86_64::rax, 8};
}

}  // namespace rootward
