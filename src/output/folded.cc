#include "output/folded.h"

#include <fmt/core.h>

#include <cmath>

#include "analysis/function_tree.h"
#include "base/text.h"

namespace rootward {
namespace {

std::string folded_name(const Label& label, bool annotate) {
  std::string name = printable(label.name);
  for (char& letter : name)
    if (letter == ';') letter = ':';
  if (annotate) name += annotation_of(label);
  return name;
}

// Never with an exponent, which other readers of folded stacks do not take.
std::string folded_weight(double weight) {
  if (std::abs(weight) < 9e18 && weight == std::rint(weight)) return std::to_string(std::llrint(weight));
  std::string text = fmt::format("{:.9f}", weight);
  text.erase(text.find_last_not_of('0') + 1);
  if (text.ends_with('.')) text.pop_back();
  return text;
}

}  // namespace

void write_folded(const Profile& profile, std::span<const Sample> samples, Weight weight, bool annotate,
                  OutputFile& out) {
  FunctionTree tree({.identity = annotate ? TreeOptions::by_annotation : TreeOptions::by_name});
  std::vector<double> self;
  TreeBuilder builder(tree, profile);
  for (const Sample& sample : samples) {
    NodeId node = builder.place(sample);
    if (node == kRootNode) node = tree.child(node, tree.intern({"[unknown]"}));
    self.resize(tree.size());
    self[node] += weight_of(sample, weight);
  }
  std::vector<std::string> names;
  for (LabelId id = 0; id < tree.label_count(); ++id) names.push_back(folded_name(tree.label(id), annotate));

  TreeChildren children(tree);
  children.sort_by_name(tree);
  std::string path;
  std::vector<std::size_t> lengths{0};  // Of `path`, down to each depth.
  for (const NodeId node : children.preorder()) {
    if (node == kRootNode) continue;
    lengths.resize(tree.depth(node));
    path.resize(lengths.back());
    if (lengths.size() > 1) path += ';';
    path += names[tree.label_id(node)];
    lengths.push_back(path.size());
    if (self[node] == 0) continue;
    path += ' ';
    path += folded_weight(self[node]);
    path += '\n';
    out.write(path);
  }
}

}  // namespace rootward
