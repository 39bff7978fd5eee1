// From the events that the user names to the places that are traced.
#pragma once

#include "capture/session.h"
#include "collectors/trace/event.h"

namespace rootward::trace {

// Splits at the commas that are neither among an event's terms nor inside a C++ name.
std::vector<std::string> split_event_list(std::string_view list);

// Of two that name one place, the later one's terms count.
Result<TracedEvents> find_events(const std::vector<std::string>& names, const Target& target);

struct Listing {
  struct Entry {
    std::string name;
    std::string_view kind;
  };

  std::vector<Entry> entries;
  std::vector<std::string> notes;
};

// Probes are listed only if `glob` starts with their kind. A word without wildcards matches anywhere.
Result<Listing> list_events(const std::string& glob);

}  // namespace rootward::trace
