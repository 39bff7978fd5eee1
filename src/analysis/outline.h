// The part of a call tree that a report shows, top-down or bottom-up, as rows in reading order.
#pragma once

#include "analysis/call_tree.h"

namespace rootward {

struct OutlineRow {
  LabelId label = 0;
  u32 depth = 0;  // From 0. The parent is the last row before with a smaller one.
  Cost cost;      // Going up through callers, only the first row has more than a total.
};

struct OutlineOptions {
  Direction direction = Direction::callees;

  // By label, the function to start from, at its outermost call on each stack. If it is
  // empty, going down starts at the root, and going up at each function with weight of its own.
  std::vector<bool> start{};

  double least_weight = 0;  // Of a row.
};

// The heaviest sibling comes first.
Result<std::vector<OutlineRow>> outline(const CallTree& tree, const OutlineOptions& options);

}  // namespace rootward
