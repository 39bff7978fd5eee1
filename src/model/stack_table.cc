#include "model/stack_table.h"

#include <algorithm>

namespace rootward {

void StackTable::frames(StackId stack, std::vector<FrameId>& out) const {
  out.resize(depth(stack));
  for (std::size_t i = out.size(); i-- > 0; stack = parent(stack)) out[i] = frame(stack);
}

StackId StackInterner::intern(StackTable& table, std::span<const FrameId> leaf_first) {
  const std::size_t depth = leaf_first.size();
  const auto differs = std::mismatch(frames_.begin(), frames_.end(), leaf_first.rbegin(), leaf_first.rend());
  std::size_t level = differs.first - frames_.begin();
  StackId stack = level == 0 ? kEmptyStack : nodes_[level - 1];
  if (level == depth) return stack;
  frames_.resize(depth);
  nodes_.resize(depth);
  for (; level < depth; ++level) {
    frames_[level] = leaf_first[depth - 1 - level];
    nodes_[level] = stack = table.intern(stack, frames_[level]);
  }
  return stack;
}

}  // namespace rootward
