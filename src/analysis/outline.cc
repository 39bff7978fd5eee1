#include "analysis/outline.h"

#include <algorithm>
#include <cmath>

namespace rootward {
namespace {

// Turned upside down, a tree can have as many nodes as all of its stacks have frames.
constexpr std::size_t kMostOutlineRows = 5'000'000;
constexpr std::size_t kMostKeptOutlineRows = 100'000;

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
  Outliner(const CallTree& tree, const OutlineOptions& options, double least_weight)
      : tree_(tree),
        nodes_(tree.nodes()),
        options_(options),
        least_weight_(std::max(options.least_weight, least_weight)),
        children_(nodes_),
        slots_(nodes_.label_count()) {
    push_branches(first_cursors(), 0);
  }

  std::optional<OutlineRow> next() {
    if (pending_.empty()) return std::nullopt;
    OutlineBranch branch = std::move(pending_.back());
    pending_.pop_back();
    push_branches(goes_up() ? callers_of(std::move(branch.cursors)) : callees_of(branch.cursors),
                  branch.row.depth + 1);
    return branch.row;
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
    std::erase_if(branches, [&](auto& branch) { return std::abs(branch.row.cost.total) < least_weight_; });
    std::sort(branches.begin(), branches.end(), [&](const OutlineBranch& a, const OutlineBranch& b) {
      return std::pair(a.row.cost.total, nodes_.label(b.row.label).name) <
             std::pair(b.row.cost.total, nodes_.label(a.row.label).name);
    });
    for (std::size_t at = 1; at < branches.size(); ++at) {
      const OutlineRow& later = branches[at - 1].row;
      branches[at].row.heaviest_later_sibling =
          std::max(later.heaviest_later_sibling, std::abs(later.cost.total));
    }
    std::move(branches.begin(), branches.end(), std::back_inserter(pending_));
  }

  const CallTree& tree_;
  const FunctionTree& nodes_;
  const OutlineOptions& options_;
  double least_weight_;
  TreeChildren children_;
  std::vector<u32> slots_;  // By label: a guess at its place among the branches being made.
  std::vector<OutlineBranch> pending_;
};

}  // namespace

Result<Outline> Outline::of(const CallTree& tree, OutlineOptions options) {
  Outline outline(tree, std::move(options));
  outline.rows_.emplace();
  Outliner outliner(tree, outline.options_, 0);
  std::size_t count = 0;
  while (const std::optional<OutlineRow> row = outliner.next()) {
    if (++count > std::max<std::size_t>(kMostOutlineRows, tree.nodes().size()))
      return Error{"the tree has over five million rows",
                   "Leave out the lightest with a higher --percent-limit, or use --fold-recursion."};
    if (count > kMostKeptOutlineRows) outline.rows_.reset();
    if (outline.rows_) outline.rows_->push_back(*row);
  }
  return outline;
}

void Outline::for_each(double least_weight, const std::function<void(const OutlineRow&)>& visit) const {
  if (!rows_) {
    Outliner outliner(*tree_, options_, least_weight);
    while (const std::optional<OutlineRow> row = outliner.next()) visit(*row);
    return;
  }
  // The rows beneath one that is left out go with it.
  u32 deepest = 0;
  for (const OutlineRow& row : *rows_) {
    if (row.depth > deepest) continue;
    const bool is_shown = std::abs(row.cost.total) >= least_weight;
    deepest = row.depth + (is_shown ? 1 : 0);
    if (is_shown) visit(row);
  }
}

}  // namespace rootward
