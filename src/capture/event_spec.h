// The events that -e names, in perf's spelling.
#pragma once

#include <linux/perf_event.h>

#include "base/result.h"
#include "model/profile.h"

namespace rootward {

// An event that the kernel counts, and that we sample every so often.
struct EventSpec {
  bool is_clock() const;
  bool is_hardware() const;

  std::string name;
  perf_event_attr attribute{};  // Its rate is 0 unless a term gave one.
  bool has_side = false;        // :u or :k was given.
  u32 max_stack = 0;
};

// Splits at the commas that are not among an event's /terms/.
std::vector<std::string> split_events(std::string_view list);

// Whether `text` has the name of such an event, rather than a tracepoint's or a probe's.
bool is_sampled_event(std::string_view text);

Result<EventSpec> parse_event(std::string_view text);

std::vector<std::string> sampled_event_names();

}  // namespace rootward
