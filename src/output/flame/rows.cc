// viewer/src/data/recursion.ts explains what is folded. The page's tests hold the two to the same answers.
#include "output/flame/rows.h"

#include <algorithm>
#include <numeric>

namespace rootward::flame {
namespace {

constexpr u32 kFewestLaps = 3;
constexpr u32 kAlwaysEnoughLaps = 16;
constexpr u32 kLongestLap = 512;

std::vector<double> subtree_totals(const StackTable& tree, std::vector<double> weights) {
  for (StackId node = tree.size(); node-- > 1;) weights[tree.parent(node)] += weights[node];
  return weights;
}

// For each node, its nearest ancestor of the same subject, or the root.
std::vector<StackId> previous_occurrences(const Rows& rows, std::size_t subject_count) {
  const StackTable& tree = rows.tree;
  std::vector<StackId> first_child(tree.size()), next_sibling(tree.size()), previous(tree.size());
  for (StackId node = 1; node < tree.size(); ++node)
    next_sibling[node] = std::exchange(first_child[tree.parent(node)], node);
  std::vector<StackId> innermost(subject_count);
  for (StackId node = first_child[0]; node != 0;) {
    previous[node] = std::exchange(innermost[rows.subject(node)], node);
    StackId next = first_child[node];
    for (; next == 0 && node != 0; node = tree.parent(node)) {
      innermost[rows.subject(node)] = previous[node];
      next = next_sibling[node];
    }
    node = next;
  }
  return previous;
}

// For each node, the most times that its subject occurs on a stack through it.
std::vector<u32> occurrences(const std::vector<StackId>& previous) {
  std::vector<u32> count(previous.size());
  for (StackId node = 1; node < previous.size(); ++node) count[node] = count[previous[node]] + 1;
  for (auto node = static_cast<StackId>(previous.size()); node-- > 1;)
    count[previous[node]] = std::max(count[previous[node]], count[node]);
  return count;
}

// For each node, the weight that calls its subject again less the weight that does not.
std::vector<double> recurring_surplus(const Rows& calls, const std::vector<StackId>& previous) {
  std::vector<double> self, surplus(previous.size());
  self.reserve(previous.size());
  for (const Box& box : calls.boxes) self.push_back(box.weight);
  const std::vector<double> total = subtree_totals(calls.tree, std::move(self));
  for (StackId node = 1; node < total.size(); ++node) {
    surplus[node] -= total[node];
    surplus[previous[node]] += 2 * total[node];
  }
  return surplus;
}

// For each node, the first node of its recursion, or itself.
std::vector<StackId> recursion_heads(const Rows& calls, const std::vector<StackId>& previous) {
  const StackTable& tree = calls.tree;
  const std::vector<double> surplus = recurring_surplus(calls, previous);
  const std::vector<u32> count = occurrences(previous);
  std::vector<StackId> head(tree.size());
  std::iota(head.begin(), head.end(), 0);
  for (StackId node = 1; node < tree.size(); ++node) {
    const StackId start = previous[node];
    if (start == 0 || (head[start] == start && surplus[start] < 0)) continue;
    const u32 length = tree.depth(node) - tree.depth(start);
    if (length > 1 && head[tree.parent(node)] <= start) head[node] = head[tree.parent(node)];
    if (head[node] != node || length > kLongestLap) continue;
    const u32 needed = std::clamp(length, kFewestLaps, kAlwaysEnoughLaps);
    StackId at = node;
    while (at != start && count[at] >= needed) at = tree.parent(at);
    if (at != start) continue;
    for (at = node; at != start; at = tree.parent(at)) head[at] = std::min(head[at], head[start]);
  }
  for (StackId node = 1; node < tree.size(); ++node)
    if (head[node] != node) head[node] = head[tree.parent(node)];
  return head;
}

// For each head, the most times that one subject occurs on a path inside its recursion.
std::vector<u32> recursion_laps(const std::vector<StackId>& previous, const std::vector<StackId>& head) {
  std::vector<u32> lap(head.size()), most(head.size());
  for (StackId node = 1; node < head.size(); ++node) {
    lap[node] = head[previous[node]] == head[node] ? lap[previous[node]] + 1 : 1;
    most[head[node]] = std::max(most[head[node]], lap[node]);
  }
  return most;
}

Box& box_at(Rows& rows, StackId node) {
  rows.boxes.resize(rows.tree.size());
  return rows.boxes[node];
}

// Both take and give weights without the callees'.
Rows fold_recursion(const Rows& calls, std::size_t subject_count) {
  const std::vector<StackId> previous = previous_occurrences(calls, subject_count);
  const std::vector<StackId> head = recursion_heads(calls, previous);
  const std::vector<u32> laps = recursion_laps(previous, head);
  Rows rows{.boxes = {calls.boxes[0]}};
  std::vector<StackId> row(head.size());
  HashMap<u64, bool> listed;
  for (StackId node = 1; node < head.size(); ++node) {
    const bool folded = laps[head[node]] >= kFewestLaps;
    const StackId above = row[calls.tree.parent(node)];
    StackId own = row[node] =
        folded && head[node] != node ? above : rows.tree.intern(above, calls.tree.frame(node));
    Box& box = box_at(rows, own);
    if (!folded || head[node] == node) box.inlined_surplus += calls.boxes[node].inlined_surplus;
    if (folded) box.laps = std::max(box.laps, laps[head[node]]);
    if (calls.subject(node) != rows.subject(own)) {
      if (listed.insert(pair_key(own, calls.subject(node))).second)
        box.partners.push_back(calls.subject(node));
      if (calls.boxes[node].weight > 0) own = rows.tree.intern(own, calls.tree.frame(node));
    }
    box_at(rows, own).weight += calls.boxes[node].weight;
    box_at(rows, own).after += calls.boxes[node].after;
  }
  return rows;
}

Rows merge_by_function(const Graph& graph) {
  const StackTable& nodes = graph.nodes;
  std::vector<double> self(nodes.size()), after(nodes.size());
  for (const Track& track : graph.tracks) {
    if (track.event != 0) continue;
    for (const auto& [record, leaf] : track.entries) {
      const double weight =
          (graph.events[0].by_value ? record->value : record->count) * graph.inputs[track.input]->scale;
      self[leaf] += weight;
      if (track.input == 1) after[leaf] += weight;
    }
  }
  const std::vector<double> total = subtree_totals(nodes, self);
  Rows rows{.boxes = {Box{self[0], after[0]}}};
  std::vector<StackId> merged(nodes.size());
  for (StackId node = 1; node < nodes.size(); ++node) {
    if (total[node] <= 0) continue;
    const Location& location = graph.locations[nodes.frame(node)];
    merged[node] = rows.tree.intern(merged[nodes.parent(node)], location.subject);
    Box& box = box_at(rows, merged[node]);
    box.weight += self[node];
    box.after += after[node];
    box.inlined_surplus += location.inlined ? total[node] : -total[node];
  }
  return rows;
}

}  // namespace

Rows build_rows(const Graph& graph) {
  Rows rows = merge_by_function(graph);
  if (!graph.expand_recursion) rows = fold_recursion(rows, graph.subjects.size());
  for (StackId node = rows.tree.size(); node-- > 1;) {
    rows.boxes[rows.tree.parent(node)].weight += rows.boxes[node].weight;
    rows.boxes[rows.tree.parent(node)].after += rows.boxes[node].after;
  }
  return rows;
}

}  // namespace rootward::flame
