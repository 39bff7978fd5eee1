// Interns one thread's walked stacks. Each shares most of its outer frames with the one before, and those
// cost a comparison instead of a hash lookup.
#pragma once

#include "model/stack_table.h"

namespace rootward {

class WalkInterner {
 public:
  // Follows the stack as far as the table has it, and removes that outer part from `leaf_first`. The table is
  // only read, so that many threads can do this at once.
  StackId find(const StackTable& table, std::span<const FrameId>& leaf_first);

  StackId intern(StackTable& table, std::span<const FrameId> leaf_first);

 private:
  std::size_t shared_depth(std::span<const FrameId> leaf_first) const;
  void push(FrameId frame, StackId node);

  // The last stack fills the end of frames_, leaf first like a walk, so that whole blocks can be compared.
  std::vector<FrameId> frames_;
  std::vector<StackId> nodes_;  // Outermost first.
};

}  // namespace rootward
