#include "analysis/call_tree.h"

#include <fmt/core.h>

#include <algorithm>

#include "analysis/paths.h"
#include "base/text.h"

namespace rootward {
namespace {

constexpr u32 kNoKey = ~u32{0};

// Calls visit(node, key, is_outermost) for each node that has a key, depth first. A node is
// outermost if none above it has the same key.
template <class KeyOf, class Visit>
void visit_keyed_nodes(const FunctionTree& nodes, KeyOf key_of, Visit visit) {
  std::vector<u32> open(nodes.label_count());
  std::vector<u32> path;
  for (const NodeId node : TreeChildren(nodes).preorder()) {
    for (; path.size() > nodes.depth(node); path.pop_back())
      if (path.back() != kNoKey) --open[path.back()];
    const u32 key = key_of(node);
    path.push_back(key);
    if (key != kNoKey) visit(node, key, open[key]++ == 0);
  }
}

class RowTable {
 public:
  Cost& cost(LabelId task, LabelId label) {
    const auto [row, is_new] = index_.insert(pair_key(task, label));
    if (is_new) {
      *row = rows.size();
      rows.push_back({task, label});
    }
    return rows[*row].cost;
  }

  std::vector<CostRow> rows;

 private:
  HashMap<u64, u32> index_;
};

// By label: the label that stands for its row.
std::vector<u32> row_keys(const CallTree& tree) {
  const FunctionTree& nodes = tree.nodes();
  const Grouping& grouping = tree.grouping();
  std::vector<u32> keys(nodes.label_count(), kNoKey);
  std::map<std::string_view, LabelId> modules;
  for (LabelId id = 0; id < keys.size(); ++id) {
    const Label& label = nodes.label(id);
    if (label.role != Label::function) continue;
    keys[id] = grouping.function ? id : grouping.module ? modules.emplace(label.module, id).first->second : 0;
  }
  return keys;
}

enum class Closeness : u8 { none, part, file, unqualified, whole, unique };

Closeness closeness(std::string_view wanted, std::string_view name) {
  if (name == wanted) return Closeness::whole;
  Closeness best = Closeness::none;
  for (std::size_t at = name.find(wanted); at != name.npos; at = name.find(wanted, at + 1)) {
    const std::string_view after = name.substr(at + wanted.size());
    const bool starts = at == 0 || std::string_view(":./ *~").find(name[at - 1]) != name.npos;
    const bool ends = after.empty() || after[0] == '(' || after[0] == '<' || after[0] == ' ';
    best = std::max(best, starts && ends ? Closeness::unqualified : Closeness::part);
  }
  return best;
}

Closeness closeness(std::string_view wanted, const Label& label) {
  if (label.role != Label::function) return Closeness::none;
  if (label.name == wanted && label.name != label.plain_name) return Closeness::unique;
  const auto to_name = [&](std::string_view name) {
    const bool has_variant = !label.variant.empty() && name.find_first_of("(#") != name.npos;
    return std::max(
        closeness(name, label.plain_name),
        has_variant ? closeness(name, std::string(label.plain_name).append(label.variant)) : Closeness::none);
  };
  Closeness best =
      std::max(to_name(wanted), ends_with_path(label.file, wanted) ? Closeness::file : Closeness::none);
  if (const std::size_t colon = wanted.find(':'); colon < wanted.size() - 1) {
    const std::string_view file = wanted.substr(0, colon);
    if (ends_with_path(label.file, file) || ends_with_path(label.module, file))
      best = std::max(best, to_name(wanted.substr(colon + 1)));
  }
  return best;
}

Error ambiguous_function(const CallTree& tree, const std::string& name, const std::vector<bool>& found) {
  constexpr std::size_t kMostListed = 10;
  std::vector<CostRow> rows = breakdown(tree);
  std::erase_if(rows, [&](const CostRow& row) { return !found[row.label]; });
  std::stable_sort(rows.begin(), rows.end(), [](auto& a, auto& b) { return a.cost.total > b.cost.total; });
  std::string remedy = "Name one of them in full, or as FILE:NAME:";
  for (const CostRow& row : std::span(rows).first(std::min(rows.size(), kMostListed)))
    remedy += fmt::format("\n{:>7}  {}", format_share(row.cost.total, tree.totals()[kRootNode]),
                          tree.nodes().label(row.label).name);
  if (rows.size() > kMostListed) remedy += fmt::format("\nand {} more", rows.size() - kMostListed);
  return {"several functions match '" + name + "'", remedy};
}

}  // namespace

void Cost::add_own(const Cost& other) {
  self += other.self;
  count += other.count;
  duration += other.duration;
  longest = std::max(longest, other.longest);
}

CallTree::CallTree(const Profile& profile, const Tally::EventTotals& event, Weight weight,
                   const Grouping& grouping, const FunctionNames* names)
    : grouping_(grouping),
      nodes_({.identity = names != nullptr ? TreeOptions::by_name : TreeOptions::by_function}) {
  std::vector<NodeId> leaves;
  {
    TreeBuilder builder(nodes_, profile, names);
    std::vector<NodeId> bases(profile.threads.size(), kRootNode);
    for (const Sample& sample : event.samples) {
      NodeId& base = bases[sample.thread];
      if (base == kRootNode && grouping.has_tasks()) base = task_node(profile.threads[sample.thread]);
      const NodeId leaf = builder.place_under(base, sample);
      leaves.push_back(sample.stack == kEmptyStack ? nodes_.child(leaf, nodes_.intern({"[unknown]"})) : leaf);
    }
  }
  self_.resize(nodes_.size());
  if (weight != Weight::count) counts_.resize(nodes_.size());
  if (!event.longest.empty()) calls_.resize(nodes_.size());
  for (std::size_t i = 0; i < leaves.size(); ++i) {
    const Sample& sample = event.samples[i];
    self_[leaves[i]] += weight_of(sample, weight);
    if (!counts_.empty()) counts_[leaves[i]] += sample.count;
    if (calls_.empty()) continue;
    CallTimes& times = calls_[leaves[i]];
    times = {times.duration + static_cast<double>(sample.duration),
             std::max(times.longest, event.longest[i])};
  }
  totals_ = nodes_.totals(self_);
}

NodeId CallTree::task_node(const Thread& thread) {
  const bool by_id = grouping_.thread || grouping_.process;
  const Thread task{by_id ? thread.pid : -1, grouping_.thread ? thread.tid : -1,
                    grouping_.comm || grouping_.thread ? thread.comm : ""};
  std::string name = task.comm;
  if (const i32 id = task.tid >= 0 ? task.tid : task.pid; id >= 0) name += fmt::format(" {}", id);
  if (by_id && !thread.host.empty()) name += " on " + thread.host;
  const LabelId label = nodes_.intern({.name = name.empty() ? "[unknown]" : trim(name), .role = Label::comm});
  tasks_.emplace(label, task);
  return nodes_.child(kRootNode, label);
}

Cost CallTree::cost(NodeId node) const {
  const CallTimes times = calls_.empty() ? CallTimes{} : calls_[node];
  return {self_[node], totals_[node], counts_.empty() ? self_[node] : counts_[node], times.duration,
          times.longest};
}

std::vector<CostRow> breakdown(const CallTree& tree) {
  const FunctionTree& nodes = tree.nodes();
  const std::vector<u32> keys = row_keys(tree);
  RowTable table;
  LabelId task = 0;
  const auto key_of = [&](NodeId node) {
    if (nodes.depth(node) == 1 && tree.grouping().has_tasks()) task = nodes.label_id(node);
    return keys[nodes.label_id(node)];
  };
  visit_keyed_nodes(nodes, key_of, [&](NodeId node, LabelId key, bool is_outermost) {
    const Cost cost = tree.cost(node);
    Cost& sum = table.cost(task, key);
    sum.add_own(cost);
    if (is_outermost) sum.total += cost.total;
  });
  return std::move(table.rows);
}

Result<std::vector<bool>> find_function(const CallTree& tree, const std::string& name) {
  const FunctionTree& nodes = tree.nodes();
  std::vector<Closeness> scores(nodes.label_count());
  for (LabelId id = 0; id < scores.size(); ++id) scores[id] = closeness(name, nodes.label(id));
  const auto best = std::max_element(scores.begin(), scores.end());
  if (*best == Closeness::none)
    return Error{"no sample has a function named '" + name + "'", "'rootward report' lists the functions."};
  std::vector<bool> found(scores.size());
  bool is_one = true;
  for (LabelId id = 0; id < scores.size(); ++id) {
    found[id] = scores[id] == *best;
    is_one = is_one && (!found[id] || nodes.label(id).name == nodes.label(best - scores.begin()).name);
  }
  if (!is_one) return ambiguous_function(tree, name, found);
  return found;
}

bool names_function(const CallTree& tree, std::string_view name) {
  for (LabelId id = 0; id < tree.nodes().label_count(); ++id)
    if (closeness(name, tree.nodes().label(id)) >= Closeness::unqualified) return true;
  return false;
}

Neighbours neighbours(const CallTree& tree, const std::vector<bool>& function, Direction direction) {
  const FunctionTree& nodes = tree.nodes();
  Neighbours found;
  const auto is_it = [&](NodeId node) { return function[nodes.label_id(node)] ? 0 : kNoKey; };
  visit_keyed_nodes(nodes, is_it, [&](NodeId node, u32 /*key*/, bool is_outermost) {
    found.function.add_own(tree.cost(node));
    if (is_outermost) found.function.total += tree.totals()[node];
  });
  const auto other_end = [&](NodeId callee) {
    const NodeId caller = nodes.parent(callee);
    const auto [ours, other] =
        direction == Direction::callers ? std::pair(callee, caller) : std::pair(caller, callee);
    return callee != kRootNode && function[nodes.label_id(ours)] ? nodes.label_id(other) : kNoKey;
  };
  RowTable table;
  visit_keyed_nodes(nodes, other_end, [&](NodeId callee, LabelId other, bool is_outermost) {
    table.cost(0, other).add_own(tree.cost(callee));
    if (is_outermost) table.cost(0, other).total += tree.totals()[callee];
  });
  found.rows = std::move(table.rows);
  return found;
}

}  // namespace rootward
