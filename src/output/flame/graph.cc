#include "output/flame/graph.h"

#include <algorithm>

namespace rootward::flame {
namespace {

using Record = FlameInput::Record;

constexpr u32 kUnseen = ~u32{0};

// Interns subjects and places. Two builds of a program have different paths and
// line numbers, so a difference goes by names alone.
class Places {
 public:
  explicit Places(Graph& graph) : graph_(graph) {}

  u32 subject(std::string_view name, std::string_view module, Style style) {
    const Subject wanted{graph_.strings.intern(name), graph_.strings.intern(module), style};
    const u32 origin =
        graph_.is_diff() ? style >= Style::thread : wanted.module << 4 | static_cast<u32>(style);
    const auto [id, is_new] = subjects_.insert(pair_key(wanted.name, origin));
    if (is_new) {
      *id = static_cast<u32>(graph_.subjects.size());
      graph_.subjects.push_back(wanted);
    }
    return *id;
  }

  u32 place(u32 subject, std::string_view file, u32 line, bool inlined) {
    const Place wanted =
        graph_.is_diff() ? Place{subject} : Place{subject, graph_.strings.intern(file), line, inlined};
    const auto [source, is_new_source] = sources_.insert(pair_key(wanted.file, wanted.line));
    if (is_new_source) *source = static_cast<u32>(sources_.size());
    const auto [id, is_new] = places_.insert(pair_key(subject * 2 + wanted.inlined, *source));
    if (is_new) {
      *id = static_cast<u32>(graph_.places.size());
      graph_.places.push_back(wanted);
    }
    return *id;
  }

  u32 marker(std::string_view name, Style style) { return place(subject(name, "", style), "", 0, false); }

 private:
  Graph& graph_;
  HashMap<u64, u32> subjects_;
  HashMap<u64, u32> sources_;
  HashMap<u64, u32> places_;
};

// Copies one profile's stacks into the graph, each under its thread's name and its truncation.
class StackCopier {
 public:
  StackCopier(Graph& graph, Places& places, const Profile& profile)
      : graph_(graph),
        places_(places),
        profile_(profile),
        copies_(profile.stacks.size()),
        first_place_(profile.frames.frame_count(), kUnseen),
        subjects_(profile.frames.function_count(), kUnseen) {}

  StackId root_of(const Thread& thread) {
    // Two runs that are compared may well be of differently named programs.
    if (thread.comm.empty() || graph_.is_diff()) return kEmptyStack;
    return mark(kEmptyStack, thread.comm, Style::thread);
  }

  StackId copy(StackId root, const Record& record) {
    if (is_truncated(record.end)) root = mark(root, truncation_marker(record.end), Style::truncated);
    const StackId node = copy_frames(root, record.stack);
    if (profile_.events[record.event].kind != EventKind::off_cpu) return node;
    if ((record.flags & Sample::runnable) != 0) return mark(node, "[waiting for a CPU]", Style::runnable);
    return mark(node, "[sleeping]", Style::sleeping);
  }

 private:
  // Where a stack was last copied to. Records come thread by thread, so the root seldom changes.
  struct Copy {
    StackId root = kUnseen;
    StackId node = kEmptyStack;
  };

  StackId mark(StackId parent, std::string_view name, Style style) {
    return graph_.nodes.intern(parent, places_.marker(name, style));
  }

  StackId copy_frames(StackId root, StackId stack) {
    for (; stack != kEmptyStack && copies_[stack].root != root; stack = profile_.stacks.parent(stack))
      pending_.push_back(stack);
    StackId node = stack == kEmptyStack ? root : copies_[stack].node;
    for (; !pending_.empty(); pending_.pop_back()) {
      for (const u32 place : places_of(profile_.stacks.frame(pending_.back())))
        node = graph_.nodes.intern(node, place);
      copies_[pending_.back()] = {root, node};
    }
    return node;
  }

  std::span<const u32> places_of(FrameId frame) {
    const std::span<const SourceLine> lines = profile_.frames.lines(frame);
    if (first_place_[frame] == kUnseen) {
      first_place_[frame] = static_cast<u32>(frame_places_.size());
      for (const SourceLine& line : lines)
        frame_places_.push_back(places_.place(subject_of(line.function), profile_.frames.string(line.file),
                                              line.line, &line != lines.data()));
    }
    return {frame_places_.data() + first_place_[frame], lines.size()};
  }

  u32 subject_of(FunctionId function) {
    const FrameTable& frames = profile_.frames;
    if (subjects_[function] == kUnseen)
      subjects_[function] = places_.subject(frames.function_name(function), frames.module_path(function),
                                            static_cast<Style>(frames.function(function).kind));
    return subjects_[function];
  }

  Graph& graph_;
  Places& places_;
  const Profile& profile_;
  std::vector<Copy> copies_;
  std::vector<u32> first_place_;  // For each frame, an index into frame_places_.
  std::vector<u32> frame_places_;
  std::vector<u32> subjects_;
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

void add_input(Graph& graph, Places& places, u32 index, const FlameOptions& options) {
  const Profile& profile = graph.inputs[index]->profile;
  StackCopier copier(graph, places, profile);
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
    const StackId root = copier.root_of(thread);
    for (Track::Entry& entry : track.entries) entry.node = copier.copy(root, *entry.record);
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
  Places places(graph);
  places.marker("all", Style::thread);  // Place and subject 0, which the empty stack stands for.
  for (u32 index = 0; index < graph.inputs.size(); ++index) add_input(graph, places, index, options);
  return graph;
}

}  // namespace rootward::flame
