#include <fmt/core.h>

#include "output/exports.h"
#include "output/exports/tracks.h"
#include "output/json_writer.h"

namespace rootward::exports {
namespace {

void write_speedscope_track(const FunctionTree& tree, const Track& track, Unit unit, JsonWriter& json) {
  const Thread& thread = *track.thread;
  const std::string comm = thread.comm.empty() ? "all" : thread.comm;
  json.begin_object().field("type", "sampled");
  json.field("name", thread.tid < 0 ? comm : fmt::format("{} {}", comm, thread.tid));
  json.field("unit", unit == Unit::count ? "none" : name_of(unit)).key("samples").begin_array();
  std::vector<double> weights;
  std::vector<LabelId> labels;
  NodeId previous = kRootNode;
  double total = 0;
  for (const Track::Point& point : track.points) {
    if (point.weight <= 0) continue;  // speedscope refuses these.
    total += point.weight;
    if (std::exchange(previous, point.node) == point.node) {
      weights.back() += point.weight;
      continue;
    }
    weights.push_back(point.weight);
    for (NodeId node = point.node; node != kRootNode; node = tree.parent(node))
      labels.push_back(tree.label_id(node));
    for (json.begin_array(); !labels.empty(); labels.pop_back()) json.value(labels.back() - 1);
    json.end_array();
  }
  json.end_array().key("weights").begin_array();
  for (const double weight : weights) json.value(weight);
  json.end_array().field("startValue", 0).field("endValue", total).end_object();
}

}  // namespace
}  // namespace rootward::exports

namespace rootward {

u64 write_speedscope(const Profile& profile, std::span<const Sample> samples, Weight weight,
                     const std::string& title, OutputFile& out) {
  FunctionTree tree({.identity = TreeOptions::by_function});
  const std::vector<exports::Track> tracks = exports::make_tracks(profile, samples, weight, tree);
  const Unit unit =
      weight == Weight::count || samples.empty() ? Unit::count : profile.events[samples[0].event].unit;
  JsonWriter json(out);
  json.begin_object().field("$schema", "https://www.speedscope.app/file-format-schema.json");
  json.field("name", title).field("exporter", "rootward").field("activeProfileIndex", 0);
  json.key("shared").begin_object().key("frames").begin_array();
  for (LabelId id = 1; id < tree.label_count(); ++id) {
    const Label& label = tree.label(id);
    json.begin_object().field("name", label.name);
    if (!label.file.empty() || !label.module.empty())
      json.field("file", label.file.empty() ? label.module : label.file);
    json.end_object();
  }
  json.end_array().end_object().key("profiles").begin_array();
  for (const exports::Track& track : tracks) exports::write_speedscope_track(tree, track, unit, json);
  json.end_array().end_object();
  u64 too_deep = 0;
  for (const exports::Track& track : tracks)
    for (const auto& point : track.points) too_deep += tree.depth(point.node) > kSpeedscopeDepth ? 1 : 0;
  return too_deep;
}

}  // namespace rootward
