// Turns the call chains that the kernel walked for one thread into stacks.
#pragma once

#include "pipeline/process.h"

namespace rootward {

// A chain shares most of its outer addresses with the one before, and those
// are neither looked up nor interned again.
class ChainInterner {
 public:
  struct Interned {
    StackId stack = kEmptyStack;
    bool reaches_root = false;
  };

  // `chain` is leaf first, and not empty.
  Interned intern(Process& process, StackTable& stacks, std::span<const u64> chain);

 private:
  u64 generation_ = 0;
  std::vector<u64> addresses_;  // The return addresses of the last chain, outermost first.
  std::vector<StackId> nodes_;
};

}  // namespace rootward
