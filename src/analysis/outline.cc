#include "analysis/outline.h"

#include <algorithm>
#include <cmath>

namespace rootward {
namespace {

// Turned upside down, a tree can have as many nodes as all of its stacks have frames.
constexpr std::size_t kMostOutlineRows = 5'000'000;

// A node of the call tree that a row stands for, and the weight that it brings.
struct Cursor {
  NodeId node;
  double weight;
};

struct OutlineBranch {
  OutlineRow row;
  std::vector<Cursor> cursors;
};

// Rows are worked out only when they are reached, so what is too light to show costs nothing.
class Outliner {
 public:
  Outliner(const CallTree& tree, const OutlineOptions& options)
      : tree_(tree),
        nodes_(tree.nodes()),
        options_(options),
        children_(nodes_),
        slots_(nodes_.label_count()) {}

  Result<std::vector<OutlineRow>> run() {
    std::vector<OutlineRow> rows;
    push_branches(first_cursors(), 0);
    while (!pending_.empty()) {
      if (rows.size() == std::max<std::size_t>(kMostOutlineRows, nodes_.size()))
        return Error{"the tree has over five million rows",
                     "Leave out the lightest with --percent-limit 0.1."};
      OutlineBranch branch = std::move(pending_.back());
      pending_.pop_back();
      rows.push_back(branch.row);
      push_branches(goes_up() ? callers_of(std::move(branch.cursors)) : callees_of(branch.cursors),
                    branch.row.depth + 1);
    }
    return rows;
  }

 private:
  bool goes_up() const { return options_.direction == Direction::callers; }

  std::vector<Cursor> first_cursors() const {
    if (options_.start.empty() && !goes_up()) return callees_of({{kRootNode, 0}});
    std::vector<Cursor> cursors;
    std::vector<bool> is_inside(nodes_.size());
    for (NodeId node = 1; node < nodes_.size(); ++node) {
      if (options_.start.empty()) {
        if (const Cost cost = tree_.cost(node); cost.self != 0) cursors.push_back({node, cost.self});
        continue;
      }
      const bool is_below = is_inside[nodes_.parent(node)];
      is_inside[node] = is_below || options_.start[nodes_.label_id(node)];
      if (is_inside[node] && !is_below) cursors.push_back({node, tree_.totals()[node]});
    }
    return cursors;
  }

  std::vector<Cursor> callees_of(const std::vector<Cursor>& cursors) const {
    std::vector<Cursor> callees;
    for (const Cursor& cursor : cursors)
      for (const NodeId child : children_.of(cursor.node)) callees.push_back({child, tree_.totals()[child]});
    return callees;
  }

  std::vector<Cursor> callers_of(std::vector<Cursor> cursors) const {
    for (Cursor& cursor : cursors) cursor.node = nodes_.parent(cursor.node);
    std::erase_if(cursors, [](const Cursor& cursor) { return cursor.node == kRootNode; });
    return cursors;
  }

  // One branch for each label among the cursors.
  void push_branches(const std::vector<Cursor>& cursors, u32 depth) {
    std::vector<OutlineBranch> branches;
    for (const Cursor& cursor : cursors) {
      const LabelId label = nodes_.label_id(cursor.node);
      u32& slot = slots_[label];
      if (slot >= branches.size() || branches[slot].row.label != label) {
        slot = branches.size();
        branches.push_back({{label, depth}});
      }
      OutlineBranch& branch = branches[slot];
      branch.cursors.push_back(cursor);
      branch.row.cost.total += cursor.weight;
      if (!goes_up() || depth == 0) branch.row.cost.add_own(tree_.cost(cursor.node));
    }
    std::erase_if(branches,
                  [&](auto& branch) { return std::abs(branch.row.cost.total) < options_.least_weight; });
    std::sort(branches.begin(), branches.end(), [&](const OutlineBranch& a, const OutlineBranch& b) {
      return std::pair(a.row.cost.total, nodes_.label(b.row.label).name) <
             std::pair(b.row.cost.total, nodes_.label(a.row.label).name);
    });
    std::move(branches.begin(), branches.end(), std::back_inserter(pending_));
  }

  const CallTree& tree_;
  const FunctionTree& nodes_;
  const OutlineOptions& options_;
  TreeChildren children_;
  std::vector<u32> slots_;  // By label: a guess at its place among the branches being made.
  std::vector<OutlineBranch> pending_;
};

}  // namespace

Result<std::vector<OutlineRow>> outline(const CallTree& tree, const OutlineOptions& options) {
  return Outliner(tree, options).run();
}

}  // namespace rootward
