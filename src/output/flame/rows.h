// The boxes of the static picture: calls merged by function, with recursion folded.
#pragma once

#include "output/flame/graph.h"

namespace rootward::flame {

struct Box {
  double weight = 0;            // With its callees; in a difference, of both inputs.
  double after = 0;             // The second input's part of it.
  double inlined_surplus = 0;   // The weight of its inlined calls less that of the others.
  u32 laps = 0;                 // If the box stands for a recursion, its greatest count.
  std::vector<u32> partners{};  // The other subjects of that recursion.
};

struct Rows {
  StackTable tree;  // Its frames are subjects.
  std::vector<Box> boxes;

  u32 subject(StackId node) const { return tree.frame(node); }
  bool inlined(StackId node) const { return boxes[node].inlined_surplus > 0; }
};

// Of the graph's first event.
Rows build_rows(const Graph& graph);

}  // namespace rootward::flame
