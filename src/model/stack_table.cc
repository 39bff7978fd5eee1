#include "model/stack_table.h"

#include <algorithm>

namespace rootward {

void StackTable::frames(StackId stack, std::vector<FrameId>& out) const {
  out.resize(depth(stack));
  for (std::size_t i = out.size(); i-- > 0; stack = parent(stack)) out[i] = frame(stack);
}

std::size_t StackInterner::shared_depth(std::span<const FrameId> leaf_first) const {
  const std::size_t most = std::min(leaf_first.size(), nodes_.size());
  const FrameId* known = frames_.data() + frames_.size();
  const FrameId* given = leaf_first.data() + leaf_first.size();
  std::size_t depth = 0;
  for (const std::size_t block : {1024, 32})
    while (depth + block <= most && std::equal(given - depth - block, given - depth, known - depth - block))
      depth += block;
  while (depth < most && *(given - depth - 1) == *(known - depth - 1)) ++depth;
  return depth;
}

void StackInterner::push(FrameId frame, StackId node) {
  if (nodes_.size() == frames_.size()) frames_.insert(frames_.begin(), frames_.size() + 16, 0);
  nodes_.push_back(node);
  frames_[frames_.size() - nodes_.size()] = frame;
}

StackId StackInterner::find(const StackTable& table, std::span<const FrameId>& leaf_first) {
  nodes_.resize(shared_depth(leaf_first));
  StackId stack = nodes_.empty() ? kEmptyStack : nodes_.back();
  std::size_t left = leaf_first.size() - nodes_.size();
  for (; left > 0; --left) {
    const StackId child = table.find(stack, leaf_first[left - 1]);
    if (child == kEmptyStack) break;
    push(leaf_first[left - 1], stack = child);
  }
  leaf_first = leaf_first.first(left);
  return stack;
}

StackId StackInterner::intern(StackTable& table, std::span<const FrameId> leaf_first) {
  nodes_.resize(shared_depth(leaf_first));
  StackId stack = nodes_.empty() ? kEmptyStack : nodes_.back();
  for (std::size_t left = leaf_first.size() - nodes_.size(); left > 0; --left)
    push(leaf_first[left - 1], stack = table.intern(stack, leaf_first[left - 1]));
  return stack;
}

}  // namespace rootward
