// The part of a call tree that a report shows, top-down or bottom-up, as rows in reading order.
#pragma once

#include <functional>

#include "analysis/call_tree.h"

namespace rootward {

struct OutlineRow {
  LabelId label = 0;
  u32 depth = 0;                       // From 0. The parent is the last row before with a smaller one.
  Cost cost;                           // Going up through callers, only the first row has more than a total.
  double heaviest_later_sibling = -1;  // The size of its total; negative if there is none.
};

struct OutlineOptions {
  Direction direction = Direction::callees;

  // By label, the function to start from, at its outermost call on each stack. If it is
  // empty, going down starts at the root, and going up at each function with weight of its own.
  std::vector<bool> start{};

  double least_weight = 0;  // Of a row.
};

// Turned upside down, a small tree can have millions of rows. Only a short outline is kept
// in memory; a long one is worked out again for each visit.
class Outline {
 public:
  // Refuses an outline that is out of all proportion to the tree, which must outlive it.
  static Result<Outline> of(const CallTree& tree, OutlineOptions options);

  // Visits the rows that weigh at least `least_weight` as well, the heaviest sibling first.
  void for_each(double least_weight, const std::function<void(const OutlineRow&)>& visit) const;

 private:
  Outline(const CallTree& tree, OutlineOptions options) : tree_(&tree), options_(std::move(options)) {}

  const CallTree* tree_;
  OutlineOptions options_;
  std::optional<std::vector<OutlineRow>> rows_;
};

}  // namespace rootward
