#include "analysis/sample_time.h"

#include <algorithm>
#include <cmath>

namespace rootward {

u64 length_of(const Sample& sample, const Event& event) {
  u64 length = sample.duration;
  // One wait may stand for several like it.
  if (event.kind == EventKind::off_cpu && length == 0 && sample.value > 0)
    length =
        sample.count > 1 ? static_cast<u64>(static_cast<double>(sample.value) / sample.count) : sample.value;
  return sample.time == 0 ? 0 : std::min(length, ~sample.time);
}

u64 thread_key(const Profile& profile, const Sample& sample) {
  const Thread& thread = profile.threads[sample.thread];
  if (thread.tid < 0 || !thread.host.empty()) return pair_key(sample.thread, ~u32{0});
  // Each CPU has an idle thread, and all have the id 0.
  return pair_key(thread.tid == 0 ? sample.cpu : static_cast<u32>(thread.pid), static_cast<u32>(thread.tid));
}

u64 TimeClipper::take_callees_time(const Sample& call, u64 time_in_range) {
  std::vector<Siblings>& levels = open_calls_[thread_key(profile_, call)];
  const u32 depth = profile_.stacks.depth(call.stack);
  u64 callees = 0;
  for (; !levels.empty() && levels.back().depth > depth; levels.pop_back())
    callees += levels.back().time_in_range;
  if (levels.empty() || levels.back().depth < depth) levels.push_back({depth});
  levels.back().time_in_range += time_in_range;
  return callees;
}

bool TimeClipper::clip(Sample& sample) {
  const Event& event = profile_.events[sample.event];
  const u64 length = length_of(sample, event);
  if (length == 0) return sample.time != 0 && sample.time >= start_ && sample.time <= end_;
  const u64 from = std::max(sample.time, start_);
  const u64 to = std::min(sample.time + length, end_);
  const u64 inside = to > from ? to - from : 0;
  const u64 callees = event.kind == EventKind::calls ? take_callees_time(sample, inside) : 0;
  if (inside == 0 || inside == length) return inside != 0;

  const double share = static_cast<double>(inside) / static_cast<double>(length);
  if (event.kind == EventKind::calls && event.unit == Unit::nanoseconds) {
    sample.value = std::min(sample.value, static_cast<i64>(inside - std::min(inside, callees)));
    if (from != sample.time) sample.flags |= Sample::start_unseen;
    if (to != sample.time + length) sample.flags |= Sample::end_unseen;
  } else {
    sample.value = std::llround(static_cast<double>(sample.value) * share);
  }
  // A part of a wait or a call is still one; a part of the samples that were not taken is fewer.
  if (sample.end == StackEnd::not_sampled) sample.count *= share;
  if (sample.duration != 0) sample.duration = inside;
  sample.time = from;
  return true;
}

}  // namespace rootward
