// Stacks, interned as a tree of (parent, frame) nodes.
#pragma once

#include <span>
#include <vector>

#include "base/growing_array.h"
#include "base/hash_map.h"

namespace rootward {

using FrameId = u32;
using StackId = u32;

constexpr StackId kEmptyStack = 0;

// A stack is the id of its leaf's node. Parents are interned before their
// children, so one forward or backward sweep visits a tree of any depth.
class StackTable {
 public:
  StackId intern(StackId parent, FrameId frame) {
    // A new stack adds a run of nodes, each the child of the one before. All but the
    // first have their parent's id plus one, so they need no entry in the index.
    const StackId next = parent + 1;
    if (next == size()) return append(parent, frame);
    if (nodes_[next].parent == parent && nodes_[next].frame == frame) return next;
    const auto [id, is_new] = index_.insert(pair_key(parent, frame));
    if (is_new) *id = append(parent, frame);
    return *id;
  }

  // kEmptyStack if intern() would make a node.
  StackId find(StackId parent, FrameId frame) const {
    const StackId next = parent + 1;
    if (next != size() && nodes_[next].parent == parent && nodes_[next].frame == frame) return next;
    const StackId* id = index_.find(pair_key(parent, frame));
    return id != nullptr ? *id : kEmptyStack;
  }

  // For a reader whose input is interned already. intern() may not find these nodes.
  StackId append(StackId parent, FrameId frame) {
    nodes_.push_back({parent, frame, nodes_[parent].depth + 1});
    return size() - 1;
  }

  // Counts the empty stack too.
  u32 size() const { return static_cast<u32>(nodes_.size()); }
  StackId parent(StackId stack) const { return nodes_[stack].parent; }
  FrameId frame(StackId stack) const { return nodes_[stack].frame; }
  u32 depth(StackId stack) const { return nodes_[stack].depth; }

  // Replaces `out` with the frames of `stack`, outermost first.
  void frames(StackId stack, std::vector<FrameId>& out) const;

 private:
  struct Node {
    StackId parent;
    FrameId frame;
    u32 depth;
  };

  GrowingArray<Node> nodes_ = GrowingArray<Node>(1);
  HashMap<u64, StackId> index_;
};

// Interns one thread's stacks. Each shares most of its outer frames with the
// one before, and those cost a comparison instead of a hash lookup.
class StackInterner {
 public:
  // Follows the stack as far as the table has it, and removes that outer part from `leaf_first`. The table is
  // only read, so that many threads can do this at once.
  StackId find(const StackTable& table, std::span<const FrameId>& leaf_first);

  StackId intern(StackTable& table, std::span<const FrameId> leaf_first);

 private:
  std::size_t shared_depth(std::span<const FrameId> leaf_first) const;
  void push(FrameId frame, StackId node);

  // The last stack fills the end of frames_, leaf first like the next, so that whole blocks can be compared.
  std::vector<FrameId> frames_;
  std::vector<StackId> nodes_;  // Outermost first.
};

}  // namespace rootward
