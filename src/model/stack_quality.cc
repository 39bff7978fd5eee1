#include "model/stack_quality.h"

#include <algorithm>
#include <cmath>

#include "base/text.h"

namespace rootward {

void StackQuality::add(const Sample& sample, const StackTable& stacks) {
  const double samples = (sample.flags & Sample::summed) != 0 ? std::abs(sample.count) : 1;
  if (sample.end == StackEnd::root && (sample.flags & Sample::joined) != 0)
    joined_ += samples;
  else
    ended_[static_cast<std::size_t>(sample.end)] += samples;
  max_depth_ = std::max(max_depth_, stacks.depth(sample.stack));
}

u64 StackQuality::joined() const { return std::llround(joined_); }

u64 StackQuality::ended(StackEnd end) const { return std::llround(ended_[static_cast<std::size_t>(end)]); }

u64 StackQuality::truncated() const {
  u64 total = 0;
  for (const StackEnd reason : reasons()) total += ended(reason);
  return total;
}

std::vector<StackEnd> StackQuality::reasons() const {
  std::vector<StackEnd> found;
  for (std::size_t i = 0; i < kStackEndCount; ++i)
    if (const auto end = static_cast<StackEnd>(i); is_truncated(end) && ended(end) > 0) found.push_back(end);
  std::stable_sort(found.begin(), found.end(), [&](StackEnd a, StackEnd b) { return ended(a) > ended(b); });
  return found;
}

std::string StackQuality::shares() const {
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

}  // namespace rootward
