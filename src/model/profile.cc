#include "model/profile.h"

#include <algorithm>

namespace rootward {

std::string_view name_of(EventKind kind) {
  constexpr std::string_view kNames[] = {"sampled", "traced", "off_cpu", "calls"};
  return kNames[static_cast<u8>(kind)];
}

std::string_view name_of(Unit unit) {
  constexpr std::string_view kNames[] = {"count", "nanoseconds", "bytes"};
  return kNames[static_cast<u8>(unit)];
}

ThreadId ThreadTable::intern(i32 pid, i32 tid, std::string_view comm, std::string_view host) {
  const auto [id, is_new] =
      index_.insert({static_cast<u32>(pid), static_cast<u32>(tid), names_.intern(comm), names_.intern(host)});
  if (is_new) {
    *id = size();
    threads_.push_back({pid, tid, std::string(comm), std::string(host)});
  }
  return *id;
}

EventId Profile::intern_event(const Event& event) {
  const auto known =
      std::find_if(events.begin(), events.end(), [&](const Event& e) { return e.name == event.name; });
  const auto id = static_cast<EventId>(known - events.begin());
  if (known == events.end()) events.push_back(event);
  return id;
}

void Profile::note(std::string text) {
  if (std::find(notes.begin(), notes.end(), text) == notes.end()) notes.push_back(std::move(text));
}

}  // namespace rootward
