#include "output/flame/graph.h"

#include <algorithm>

#include "analysis/function_names.h"

namespace rootward::flame {
namespace {

using Record = FlameInput::Record;

constexpr u32 kUnseen = ~u32{0};

// Interns subjects and locations. Two builds of a program have different paths and line
// numbers, so a difference goes by the names alone, which FunctionNames has made unique.
class LocationTable {
 public:
  explicit LocationTable(Graph& graph) : graph_(graph) {}

  u32 subject(std::string_view name, std::string_view module, StyleId style) {
    const Subject wanted{graph_.strings.intern(name), graph_.strings.intern(module), style};
    const auto [id, is_new] =
        subjects_.insert(graph_.is_diff() ? std::array<u32, 3>{wanted.name, graph_.styles.is_fixed(style)}
                                          : std::array{wanted.name, wanted.module, style});
    if (is_new) {
      *id = static_cast<u32>(graph_.subjects.size());
      graph_.subjects.push_back(wanted);
    }
    return *id;
  }

  u32 location(u32 subject, std::string_view file, u32 line, bool inlined) {
    const Location wanted =
        graph_.is_diff() ? Location{subject} : Location{subject, graph_.strings.intern(file), line, inlined};
    const auto [id, is_new] = locations_.insert({subject * 2 + wanted.inlined, wanted.file, wanted.line});
    if (is_new) {
      *id = static_cast<u32>(graph_.locations.size());
      graph_.locations.push_back(wanted);
    }
    return *id;
  }

  u32 marker(std::string_view name, FixedStyle style) {
    return location(subject(name, "", graph_.styles.of(style)), "", 0, false);
  }

 private:
  Graph& graph_;
  HashMap<std::array<u32, 3>, u32> subjects_;
  HashMap<std::array<u32, 3>, u32> locations_;
};

// Copies one profile's stacks into the graph, each under its thread's name and its truncation.
class StackCopier {
 public:
  StackCopier(Graph& graph, LocationTable& locations, const Profile& profile, const FunctionNames& names)
      : graph_(graph),
        locations_(locations),
        profile_(profile),
        names_(names),
        copies_(profile.stacks.size()),
        located_(profile.frames.frame_count()),
        subjects_(profile.frames.function_count(), kUnseen) {}

  StackId root_of(const Thread& thread) {
    // Two runs that are compared may well be of differently named programs.
    if (thread.comm.empty() || graph_.is_diff()) return kEmptyStack;
    return mark(kEmptyStack, thread.comm, FixedStyle::thread);
  }

  void copy_all(StackId root, std::span<Track::Entry> entries) {
    constexpr std::size_t kLookAhead = 8;
    const auto ahead = [&](std::size_t at) { return entries[std::min(at, entries.size() - 1)].record; };
    for (std::size_t i = 0; i < entries.size(); ++i) {
      __builtin_prefetch(ahead(i + 3 * kLookAhead));
      __builtin_prefetch(&copies_[ahead(i + 2 * kLookAhead)->stack]);
      const StackId soon = ahead(i + kLookAhead)->stack;
      if (soon != kEmptyStack && copies_[soon].root == kUnseen) {
        __builtin_prefetch(&copies_[profile_.stacks.parent(soon)]);
        __builtin_prefetch(&located_[profile_.stacks.frame(soon)]);
      }
      entries[i].node = copy(root, *entries[i].record);
    }
  }

 private:
  StackId copy(StackId root, const Record& record) {
    if (is_truncated(record.end)) {
      u32& marker = truncations_[static_cast<std::size_t>(record.end)];
      if (marker == 0) marker = locations_.marker(truncation_marker(record.end), FixedStyle::truncated);
      root = graph_.nodes.intern(root, marker);
    }
    const StackId node = copy_frames(root, record.stack);
    if (profile_.events[record.event].kind != EventKind::off_cpu || record.end == StackEnd::not_sampled)
      return node;
    if ((record.flags & Sample::runnable) != 0)
      return mark(node, "[waiting for a CPU]", FixedStyle::runnable);
    return mark(node, "[sleeping]", FixedStyle::sleeping);
  }

  // Where a stack was last copied to. Records come thread by thread, so the root seldom changes.
  struct Copy {
    StackId root = kUnseen;
    StackId node = kEmptyStack;
  };

  // A frame's part of frame_locations_.
  struct Located {
    u32 first = 0;
    u32 count = 0;
  };

  StackId mark(StackId parent, std::string_view name, FixedStyle style) {
    return graph_.nodes.intern(parent, locations_.marker(name, style));
  }

  StackId copy_frames(StackId root, StackId stack) {
    for (; stack != kEmptyStack && copies_[stack].root != root; stack = profile_.stacks.parent(stack))
      pending_.push_back(stack);
    StackId node = stack == kEmptyStack ? root : copies_[stack].node;
    for (; !pending_.empty(); pending_.pop_back()) {
      for (const u32 location : locations_of(profile_.stacks.frame(pending_.back())))
        node = graph_.nodes.intern(node, location);
      copies_[pending_.back()] = {root, node};
    }
    return node;
  }

  std::span<const u32> locations_of(FrameId frame) {
    Located& located = located_[frame];
    if (located.count == 0) {
      const std::span<const SourceLine> lines = profile_.frames.lines(frame);
      located = {static_cast<u32>(frame_locations_.size()), static_cast<u32>(lines.size())};
      for (const SourceLine& line : lines)
        frame_locations_.push_back(locations_.location(
            subject_of(line.function), profile_.frames.string(line.file), line.line, &line != lines.data()));
    }
    return {frame_locations_.data() + located.first, located.count};
  }

  u32 subject_of(FunctionId function) {
    const FrameTable& frames = profile_.frames;
    if (subjects_[function] == kUnseen)
      subjects_[function] =
          locations_.subject(names_.of(frames, function).unique_name, frames.module_path(function),
                             graph_.styles.of(frames.function(function).kind));
    return subjects_[function];
  }

  Graph& graph_;
  LocationTable& locations_;
  const Profile& profile_;
  const FunctionNames& names_;
  std::vector<Copy> copies_;
  std::vector<Located> located_;  // By frame.
  std::vector<u32> frame_locations_;
  std::vector<u32> subjects_;
  std::array<u32, kStackEndCount> truncations_{};  // The location of each marker, or 0.
  std::vector<StackId> pending_;
};

// Ordered by event, and then by first appearance. The ids are still the profile's.
std::vector<Track> tracks_of(const FlameInput& input) {
  std::vector<Track> tracks;
  HashMap<u64, u32> index;
  for (const Record& record : input.records()) {
    const auto [id, is_new] = index.insert(pair_key(record.event, record.thread));
    if (is_new) {
      *id = static_cast<u32>(tracks.size());
      tracks.push_back({.event = record.event, .thread = record.thread});
    }
    tracks[*id].entries.push_back({&record, kEmptyStack});
  }
  const auto earlier = [](const auto& a, const auto& b) { return a.record->time < b.record->time; };
  for (Track& track : tracks)
    if (!std::is_sorted(track.entries.begin(), track.entries.end(), earlier))
      std::sort(track.entries.begin(), track.entries.end(), earlier);
  std::stable_sort(tracks.begin(), tracks.end(),
                   [](const auto& a, const auto& b) { return a.event < b.event; });
  return tracks;
}

bool is_best_shown_by_value(const Event& event) {
  return event.kind == EventKind::off_cpu || event.unit == Unit::bytes ||
         (event.kind == EventKind::calls && event.unit == Unit::nanoseconds);
}

void add_input(Graph& graph, LocationTable& locations, const FunctionNames& names, u32 index,
               const FlameOptions& options) {
  const Profile& profile = graph.inputs[index]->profile;
  StackCopier copier(graph, locations, profile, names);
  u32 last_event = kUnseen;
  for (Track& track : tracks_of(*graph.inputs[index])) {
    if (track.event != last_event) {
      if (graph.is_diff() && last_event != kUnseen) break;
      const Event& event = profile.events[track.event];
      if (!graph.is_diff() || graph.events.empty())
        graph.events.push_back({event, options.by_value.value_or(is_best_shown_by_value(event))});
      last_event = track.event;
    }
    const Thread& thread = profile.threads[track.thread];
    copier.copy_all(copier.root_of(thread), track.entries);
    track.input = index;
    track.event = static_cast<u32>(graph.events.size() - 1);
    track.thread = graph.is_diff() ? graph.threads.intern(-1, -1, thread.comm)
                                   : graph.threads.intern(thread.pid, thread.tid, thread.comm, thread.host);
    graph.tracks.push_back(std::move(track));
  }
}

std::string default_title(const Graph& graph) {
  const FlameInput& first = *graph.inputs.front();
  if (graph.is_diff())
    return std::string(base_name(first.name)) + " \u2192 " + std::string(base_name(graph.inputs[1]->name));
  const auto command = first.profile.properties.find("command");
  if (command != first.profile.properties.end() && !command->second.empty()) return command->second;
  return std::string(base_name(first.name));
}

}  // namespace

Graph build_graph(std::vector<const FlameInput*> inputs, const FlameOptions& options) {
  Graph graph;
  graph.inputs = std::move(inputs);
  graph.title = options.title.empty() ? default_title(graph) : options.title;
  graph.expand_recursion = options.expand_recursion;
  const FrameTable& frames = graph.inputs[0]->profile.frames;
  const FunctionNames names =
      graph.is_diff() ? FunctionNames(frames, graph.inputs[1]->profile.frames) : FunctionNames(frames);
  graph.styles = StyleTable(std::array{&frames, &graph.inputs.back()->profile.frames});
  LocationTable locations(graph);
  locations.marker("all", FixedStyle::thread);  // Location and subject 0, which the empty stack stands for.
  for (u32 index = 0; index < graph.inputs.size(); ++index)
    add_input(graph, locations, names, index, options);
  return graph;
}

}  // namespace rootward::flame
