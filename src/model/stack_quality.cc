#include "model/stack_quality.h"

#include <algorithm>
#include <cmath>

#include "base/text.h"

namespace rootward {

void StackCounts::count(const Sample& sample, double times) {
  const double samples = times * ((sample.flags & Sample::summed) != 0 ? std::abs(sample.count) : 1);
  if (sample.end == StackEnd::root && (sample.flags & Sample::joined) != 0)
    joined_ += samples;
  else
    ended_[static_cast<std::size_t>(sample.end)] += samples;
}

u64 StackCounts::joined() const { return std::llround(joined_); }

u64 StackCounts::ended(StackEnd end) const { return std::llround(ended_[static_cast<std::size_t>(end)]); }

u64 StackCounts::truncated() const {
  u64 total = 0;
  for (const StackEnd reason : reasons()) total += ended(reason);
  return total;
}

std::vector<StackEnd> StackCounts::reasons() const {
  std::vector<StackEnd> found;
  for (std::size_t i = 0; i < kStackEndCount; ++i)
    if (const auto end = static_cast<StackEnd>(i); is_truncated(end) && ended(end) > 0) found.push_back(end);
  std::stable_sort(found.begin(), found.end(), [&](StackEnd a, StackEnd b) { return ended(a) > ended(b); });
  return found;
}

std::string StackCounts::shares() const {
  if (with_user_side() == 0) return "no user stacks";
  if (unverified() == with_user_side()) return "the input does not say which stacks are whole";
  const auto share = [&](u64 part) {
    return format_share(static_cast<double>(part), static_cast<double>(with_user_side()));
  };
  std::string text = share(whole()) + " whole";
  if (joined() > 0) text += ", " + share(joined()) + " joined";
  if (truncated() > 0) text += ", " + share(truncated()) + " truncated";
  if (unverified() > 0) text += ", " + share(unverified()) + " unverified";
  return text;
}

void StackQuality::add_alike(const Sample& sample, double times, double value, const Profile& profile) {
  if (sample.event >= by_event_.size()) by_event_.resize(sample.event + 1);
  by_event_[sample.event].in_all += value;
  if (sample.end == StackEnd::not_sampled) {
    by_event_[sample.event].not_sampled += value;
    return;
  }
  count(sample, times);
  by_kind_[static_cast<std::size_t>(profile.events[sample.event].kind)].count(sample, times);
}

void StackQuality::add_depth(const Sample& sample, const Profile& profile) {
  if (sample.end == StackEnd::not_sampled) return;
  const u32 depth = profile.stacks.depth(sample.stack);
  reach(depth);
  by_kind_[static_cast<std::size_t>(profile.events[sample.event].kind)].reach(depth);
}

std::vector<StackQuality::Group> StackQuality::groups() const {
  constexpr std::string_view kNames[] = {"samples", "hits", "waits", "calls"};
  static_assert(std::size(kNames) == std::tuple_size_v<decltype(by_kind_)>);
  std::vector<Group> found;
  for (std::size_t kind = 0; kind < by_kind_.size(); ++kind)
    if (by_kind_[kind].samples() > 0) found.push_back({kNames[kind], by_kind_[kind]});
  return found;
}

const StackCounts& StackQuality::headline() const {
  const std::vector<Group> found = groups();
  return found.empty() ? *this : found.front().counts;
}

bool StackQuality::has_unsampled_time() const {
  return std::any_of(by_event_.begin(), by_event_.end(),
                     [](const Time& each) { return each.not_sampled > 0; });
}

std::string StackQuality::shares() const {
  std::string text = headline().shares();
  for (const auto& [name, counts] : groups())
    if (&counts != &headline()) text.append("; ").append(name).append(": ").append(counts.shares());
  const auto time =
      std::find_if(by_event_.begin(), by_event_.end(), [](const Time& each) { return each.not_sampled > 0; });
  if (time != by_event_.end())
    text += "; " + format_share(time->not_sampled, time->in_all) + " of the time not sampled";
  return text;
}

std::string_view remedy_for(StackEnd end, const Profile& profile) {
  const auto capture = profile.properties.find("capture");
  if (end != StackEnd::dump_end || capture == profile.properties.end() || capture->second != "dump")
    return describe(end).remedy;
  return profile.properties.contains("dump_bytes") ? "Leave out --call-graph: the default copies more."
                                                   : "A note says what it would take to copy whole stacks.";
}

}  // namespace rootward
