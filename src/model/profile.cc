#include "model/profile.h"

#include <algorithm>
#include <functional>

namespace rootward {

ThreadId ThreadTable::intern(i32 pid, i32 tid, std::string_view comm) {
  for (u64 hash = std::hash<std::string_view>{}(comm) ^ pair_key(tid, pid);; ++hash) {
    const auto [id, is_new] = index_.insert(hash);
    if (is_new) {
      *id = size();
      threads_.push_back({pid, tid, std::string(comm)});
    }
    const Thread& thread = threads_[*id];
    if (thread.pid == pid && thread.tid == tid && thread.comm == comm) return *id;
  }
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
