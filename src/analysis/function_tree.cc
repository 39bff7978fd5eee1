#include "analysis/function_tree.h"

#include <algorithm>
#include <numeric>

#include "formats/foreign_frames.h"

namespace rootward {

std::string_view annotation_of(const Label& label) {
  if (label.inlined) return "_[i]";
  if (label.kind == FrameKind::kernel) return "_[k]";
  return is_managed(label.kind) ? "_[j]" : "";
}

FunctionTree::FunctionTree(TreeOptions options) : options_(options) {
  labels_.push_back({.name = "all", .role = Label::root, .plain_name = "all"});
}

LabelId FunctionTree::intern(const Label& label) {
  const StringId name = strings_.intern(label.name);
  const StringId module = strings_.intern(label.module);
  std::array<u32, 3> key = {name};
  if (options_.identity == TreeOptions::by_annotation) {
    key[1] = strings_.intern(annotation_of(label));
  } else if (options_.identity != TreeOptions::by_name) {
    const bool is_copy = label.inlined && options_.identity == TreeOptions::by_frame;
    key = {name, module, strings_.intern(name_of(label.kind)) << 3 | label.role << 1 | (is_copy ? 1 : 0)};
  }
  const auto [id, is_new] = label_index_.insert(key);
  if (is_new) {
    *id = label_count();
    const bool is_plain = label.plain_name.empty() || label.plain_name == label.name;
    labels_.push_back({strings_[name],
                       strings_[module],
                       {},
                       label.role,
                       label.kind,
                       label.inlined,
                       strings_[is_plain ? name : strings_.intern(label.plain_name)],
                       strings_[strings_.intern(label.variant)]});
  }
  Label& kept = labels_[*id];
  if (kept.file.empty()) kept.file = strings_[strings_.intern(label.file)];
  kept.inlined = kept.inlined && label.inlined;
  if (label.role == Label::function) kept.role = Label::function;
  return *id;
}

std::vector<double> FunctionTree::totals(std::vector<double> self) const {
  self.resize(size());
  for (NodeId node = size(); node-- > 1;) self[parent(node)] += self[node];
  return self;
}

TreeBuilder::TreeBuilder(FunctionTree& tree, const Profile& profile, const FunctionNames* names)
    : tree_(tree),
      profile_(profile),
      names_(names != nullptr ? *names : own_names_.emplace(profile.frames)),
      first_placement_(profile.stacks.size()),
      labels_(std::size_t{2} * profile.frames.function_count()),
      lone_labels_(profile.frames.frame_count()) {}

NodeId TreeBuilder::place(const Sample& sample) {
  const auto [top, is_new] = comms_.insert(sample.thread);
  if (const std::string& comm = profile_.threads[sample.thread].comm;
      is_new && tree_.options().comms && !comm.empty())
    *top = tree_.child(kRootNode, tree_.intern({.name = comm, .role = Label::comm}));
  return place_under(*top, sample);
}

NodeId TreeBuilder::place_under(NodeId top, const Sample& sample) {
  const NodeId base = marked(top, sample.end);
  NodeId node = base;
  for (StackId stack = sample.stack; stack != kEmptyStack; stack = profile_.stacks.parent(stack)) {
    if (const NodeId known = placed(base, stack); known != kRootNode) {
      node = known;
      break;
    }
    unplaced_.push_back(stack);
  }
  for (; !unplaced_.empty(); unplaced_.pop_back()) {
    const StackId stack = unplaced_.back();
    node = place_frame(node, profile_.stacks.frame(stack));
    if (first_placement_[stack].node == kRootNode)
      first_placement_[stack] = {base, node};
    else
      other_placements_[pair_key(base, stack)] = node;
  }
  if ((sample.flags & Sample::runnable) != 0) return tree_.child(node, tree_.intern({kRunnableLeaf}));
  return node;
}

NodeId TreeBuilder::place_frame(NodeId parent, FrameId frame) {
  if (lone_labels_[frame] != 0) return tree_.child(parent, lone_labels_[frame]);
  const auto lines = profile_.frames.lines(frame);
  for (std::size_t i = 0; i < lines.size(); ++i) parent = tree_.child(parent, label_of(lines[i], i > 0));
  if (lines.size() == 1) lone_labels_[frame] = tree_.label_id(parent);
  return parent;
}

NodeId TreeBuilder::marked(NodeId top, StackEnd end) {
  if (!is_truncated(end)) return top;
  const auto [node, is_new] = markers_.insert(pair_key(top, static_cast<u32>(end)));
  if (is_new) *node = tree_.child(top, tree_.intern({.name = truncation_marker(end), .role = Label::marker}));
  return *node;
}

NodeId TreeBuilder::placed(NodeId base, StackId stack) {
  const Placement& first = first_placement_[stack];
  if (first.node == kRootNode || first.base == base) return first.node;
  const NodeId* other = other_placements_.find(pair_key(base, stack));
  return other != nullptr ? *other : kRootNode;
}

LabelId TreeBuilder::label_of(const SourceLine& line, bool inlined) {
  LabelId& label = labels_[std::size_t{2} * line.function + (inlined ? 1 : 0)];
  if (label != 0) return label;
  const FrameTable& frames = profile_.frames;
  const NamedFunction& function = names_.of(frames, line.function);
  label = tree_.intern({function.unique_name, frames.module_path(line.function),
                        function.file.empty() ? frames.string(line.file) : function.file, Label::function,
                        frames.function(line.function).kind, inlined, function.name, function.variant});
  return label;
}

TreeChildren::TreeChildren(const FunctionTree& tree) : starts_(tree.size() + 1), children_(tree.size() - 1) {
  for (NodeId node = 1; node < tree.size(); ++node) ++starts_[tree.parent(node)];
  std::partial_sum(starts_.begin(), starts_.end(), starts_.begin());
  for (NodeId node = tree.size(); node-- > 1;) children_[--starts_[tree.parent(node)]] = node;
}

void TreeChildren::sort_by_name(const FunctionTree& tree) {
  const auto before = [&](NodeId a, NodeId b) {
    return std::pair(tree.label_of(a).name, a) < std::pair(tree.label_of(b).name, b);
  };
  for (std::size_t node = 0; node + 1 < starts_.size(); ++node)
    if (starts_[node + 1] - starts_[node] > 1)
      std::sort(children_.begin() + starts_[node], children_.begin() + starts_[node + 1], before);
}

std::vector<NodeId> TreeChildren::preorder() const {
  std::vector<NodeId> order;
  order.reserve(children_.size() + 1);
  for (std::vector<NodeId> pending{kRootNode}; !pending.empty();) {
    order.push_back(pending.back());
    pending.pop_back();
    const auto children = of(order.back());
    pending.insert(pending.end(), children.rbegin(), children.rend());
  }
  return order;
}

}  // namespace rootward
