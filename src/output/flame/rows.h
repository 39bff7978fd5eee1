// The boxes of the static picture: calls merged by function, with recursion folded.
#pragma once

#include "output/flame/graph.h"

namespace rootward::flame {

struct Box {
  double weight = 0;            // With its callees; in a difference, of both inputs.
  double after = 0;             // The second input's part of it.
  u32 laps = 0;                 // If the box stands for a recursion, its greatest count.
  std::vector<u32> partners{};  // The other subjects of that recursion.
};

struct Rows {
  StackTable tree;  // Its frames are twice the subject, plus 1 if inlined.
  std::vector<Box> boxes;

  u32 subject(StackId node) const { return tree.frame(node) / 2; }
  bool inlined(StackId node) const { return tree.frame(node) % 2 != 0; }
};

// Of the graph's first event.
Rows build_rows(const Graph& graph);

}  // namespace rootward::flame
