#include "output/exports/timeline.h"

#include <algorithm>
#include <queue>

#include "analysis/sample_time.h"
#include "base/text.h"

namespace rootward::exports {

void renumber_threads_of_other_hosts(Profile& profile) {
  // Above the kernel's ids, and those that the writers make up for threads that have none.
  constexpr i32 kFirstNewId = 100'000'000;
  i32 next_id = kFirstNewId;
  StringTable hosts;
  HashMap<u64, bool> taken;
  HashMap<u64, i32> ids;  // By host and old id.
  const auto id_for = [&](StringId host, i32 old) {
    if (old < 0) return old;
    const auto [id, is_new] = ids.insert(pair_key(host, old));
    if (is_new) *id = taken.insert(old).second ? old : next_id++;
    return *id;
  };
  ThreadTable renumbered;
  for (ThreadId id = 0; id < profile.threads.size(); ++id) {
    const Thread& thread = profile.threads[id];
    const StringId host = hosts.intern(thread.host);
    const i32 pid = id_for(host, thread.pid);
    renumbered.intern(pid, id_for(host, thread.tid), thread.comm, thread.host);
  }
  // A made-up id in the input may equal a new one, which would leave the table shorter.
  if (next_id == kFirstNewId || renumbered.size() != profile.threads.size()) return;
  profile.threads = std::move(renumbered);
  profile.note("Threads of different hosts had the same ids, so some are numbered from " +
               with_commas(kFirstNewId) + " instead. --where host=NAME exports one host as it is.");
}

void date_unsampled_time(std::span<Sample> samples, u64 first_time) {
  for (Sample& sample : samples)
    if (sample.end == StackEnd::not_sampled && sample.time == 0) sample.time = first_time;
}

void give_unsampled_time_own_tracks(Profile& profile, std::span<Sample> samples) {
  HashMap<u64, u64> ends;  // By track.
  for (Sample& sample : samples) {
    if (sample.end != StackEnd::not_sampled) continue;
    const Thread thread = profile.threads[sample.thread];
    sample.thread = profile.threads.intern(thread.pid, -1, thread.comm + " (not sampled)", thread.host);
    if (sample.time == 0 || profile.events[sample.event].unit != Unit::nanoseconds) continue;
    u64& end = ends[sample.thread];
    sample.time = std::max(sample.time, end);
    end = sample.time + std::max<i64>(sample.value, 0);
  }
}

void give_parked_tasks_own_tracks(Profile& profile, std::span<Sample> samples) {
  std::map<ThreadId, std::vector<Sample*>> by_kind;
  for (Sample& sample : samples)
    if (profile.events[sample.event].kind == EventKind::off_cpu && sample.time != 0 &&
        profile.threads[sample.thread].tid < 0 && sample.end != StackEnd::not_sampled)
      by_kind[sample.thread].push_back(&sample);
  for (auto& [id, waits] : by_kind) {
    const Thread kind = profile.threads[id];
    std::ranges::stable_sort(waits, {}, &Sample::time);
    using Track = std::pair<u64, ThreadId>;  // With the end of its last wait.
    std::priority_queue<Track, std::vector<Track>, std::greater<>> tracks;
    for (Sample* wait : waits) {
      wait->value = static_cast<i64>(length_of(*wait, profile.events[wait->event]));
      wait->count = 1;
      if (!tracks.empty() && tracks.top().first <= wait->time) {
        wait->thread = tracks.top().second;
        tracks.pop();
      } else {
        const std::string name = kind.comm + " " + std::to_string(tracks.size() + 1);
        wait->thread = profile.threads.intern(kind.pid, -1, name, kind.host);
      }
      tracks.emplace(wait->time + wait->value, wait->thread);
    }
  }
}

}  // namespace rootward::exports
