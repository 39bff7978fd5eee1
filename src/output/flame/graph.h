// All that a flame graph shows of one profile, or of two, in tables of its own.
#pragma once

#include "output/flame.h"
#include "output/flame/style.h"

namespace rootward::flame {

// What a row is named for: a function, a thread's name, a truncation or a wait.
struct Subject {
  StringId name = 0;
  StringId module = 0;
  StyleId style = 0;
};

// A line of a subject.
struct Location {
  u32 subject = 0;
  StringId file = 0;
  u32 line = 0;
  bool inlined = false;
};

struct GraphEvent {
  Event event;
  bool by_value = false;
};

// The records of one event and thread, in time order.
struct Track {
  struct Entry {
    const FlameInput::Record* record;
    StackId node;
  };

  u32 input = 0;
  u32 event = 0;
  u32 thread = 0;
  std::vector<Entry> entries{};
};

struct Graph {
  std::string title;
  bool expand_recursion = false;
  std::vector<const FlameInput*> inputs;  // Two for a difference: before and after.
  std::vector<GraphEvent> events;         // Those that have samples.
  ThreadTable threads;
  StringTable strings;
  StyleTable styles;
  std::vector<Subject> subjects;
  std::vector<Location> locations;
  StackTable nodes;  // Its frames are locations: inlined calls have nodes of their own.
  std::vector<Track> tracks;

  bool is_diff() const { return inputs.size() == 2; }
};

// The graph refers to the inputs' records.
Graph build_graph(std::vector<const FlameInput*> inputs, const FlameOptions& options);

}  // namespace rootward::flame
