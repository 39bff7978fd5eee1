// Turns stacks of physical frames into a tree of functions: root, comm, truncation marker, functions.
#pragma once

#include "analysis/function_names.h"
#include "model/profile.h"

namespace rootward {

using NodeId = u32;
using LabelId = u32;

constexpr NodeId kRootNode = 0;

// What a node shows. Its strings last as long as the tree.
struct Label {
  enum Role : u8 { root, comm, marker, function };

  std::string_view name;      // For a function, one that no other has; see FunctionNames.
  std::string_view module{};  // A path. Like `kind`, from the first frame with this label.
  std::string_view file{};    // Where the function is defined, or else where one of its lines is.
  Role role = function;
  FrameKind kind = FrameKind::native;
  bool inlined = false;
  std::string_view plain_name{};  // The function's own name. A tree sets it to `name` if it is empty.
  std::string_view variant{};
};

// "_[i]", "_[k]", "_[j]" or nothing, as folded stacks mark frames.
std::string_view annotation_of(const Label& label);

struct TreeOptions {
  // What makes two frames one label. Different functions never share a name.
  enum Identity : u8 {
    by_name,        // The name alone.
    by_annotation,  // The name and annotation_of().
    by_function,    // The name, module and kind. `inlined` is set if no frame of it was physical.
    by_frame,       // The same, and an inlined copy is a label of its own.
  };

  Identity identity = by_frame;
  bool comms = true;  // Whether each stack stands under its thread's name, if it has one.
};

// Parents come before their children, so one sweep visits a tree of any depth. The tree holds no
// weights: callers keep vectors indexed by node. It may take stacks from several profiles.
class FunctionTree {
 public:
  explicit FunctionTree(TreeOptions options = {});

  const TreeOptions& options() const { return options_; }

  u32 size() const { return nodes_.size(); }
  NodeId parent(NodeId node) const { return nodes_.parent(node); }
  u32 depth(NodeId node) const { return nodes_.depth(node); }
  LabelId label_id(NodeId node) const { return nodes_.frame(node); }
  const Label& label_of(NodeId node) const { return labels_[label_id(node)]; }

  // Label 0 is the root's, "all".
  u32 label_count() const { return static_cast<u32>(labels_.size()); }
  const Label& label(LabelId id) const { return labels_[id]; }

  LabelId intern(const Label& label);
  NodeId child(NodeId parent, LabelId label) { return nodes_.intern(parent, label); }

  // From each node's own weight to the weight of its subtree.
  std::vector<double> totals(std::vector<double> self) const;

 private:
  TreeOptions options_;
  StackTable nodes_;
  StringTable strings_;
  std::vector<Label> labels_;
  HashMap<std::array<u32, 3>, LabelId> label_index_;
};

// Places one profile's samples in a tree. Each distinct stack is walked once.
class TreeBuilder {
 public:
  // Without `names`, the profile's functions are named among themselves.
  TreeBuilder(FunctionTree& tree, const Profile& profile, const FunctionNames* names = nullptr);

  // The node of the sample's leaf.
  NodeId place(const Sample& sample);

  // The same, with `top` in the place of the root and the comm.
  NodeId place_under(NodeId top, const Sample& sample);

 private:
  struct Placement {
    NodeId base = kRootNode;
    NodeId node = kRootNode;  // The root if the stack has not been placed.
  };

  NodeId marked(NodeId top, StackEnd end);
  NodeId placed(NodeId base, StackId stack);
  NodeId place_frame(NodeId parent, FrameId frame);
  LabelId label_of(const SourceLine& line, bool inlined);

  FunctionTree& tree_;
  const Profile& profile_;
  std::optional<FunctionNames> own_names_;
  const FunctionNames& names_;
  HashMap<u64, NodeId> comms_;              // By thread.
  HashMap<u64, NodeId> markers_;            // By the node above, and the reason.
  std::vector<Placement> first_placement_;  // By stack. Most stand under only one comm and marker.
  HashMap<u64, NodeId> other_placements_;
  std::vector<LabelId> labels_;       // By function and whether it is inlined; 0 if not known yet.
  std::vector<LabelId> lone_labels_;  // By frame; 0 if not known yet, or if it has inlined functions.
  std::vector<StackId> unplaced_;
};

// Each node's children, side by side.
class TreeChildren {
 public:
  explicit TreeChildren(const FunctionTree& tree);

  std::span<const NodeId> of(NodeId node) const {
    return {children_.data() + starts_[node], starts_[node + 1] - starts_[node]};
  }

  void sort_by_name(const FunctionTree& tree);

  // Every node, each before its subtree.
  std::vector<NodeId> preorder() const;

 private:
  std::vector<u32> starts_;
  std::vector<NodeId> children_;
};

}  // namespace rootward
