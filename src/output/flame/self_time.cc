#include "output/flame/self_time.h"

#include <algorithm>
#include <cmath>

#include "analysis/sample_time.h"

namespace rootward::flame {
namespace {

// More of one call's gaps than a timeline can show apart.
constexpr std::size_t kMostGaps = 1 << 14;

}  // namespace

// Once there are too many, those that lie close together become one.
void SelfTime::add_gap(std::vector<Stretch>& gaps, u64 start, u64 end) {
  if (start >= end) return;
  gaps.push_back({start, end, static_cast<double>(end - start)});
  if (gaps.size() < kMostGaps) return;
  const u64 longest = (end - gaps.front().start) / (kMostGaps / 4) + 1;
  std::size_t kept = 0;
  for (const Stretch& next : std::span(gaps).subspan(1)) {
    if (next.end - gaps[kept].start <= longest)
      gaps[kept] = {gaps[kept].start, next.end, gaps[kept].weight + next.weight};
    else
      gaps[++kept] = next;
  }
  gaps.resize(kept + 1);
}

std::span<const SelfTime::Stretch> SelfTime::stretches_of(const Profile& profile, const Sample& call,
                                                          u64 length) {
  std::vector<Siblings>& levels = threads_[thread_key(profile, call)];
  const u32 depth = profile.stacks.depth(call.stack);
  const u64 end = call.time + length;
  // Calls that are deeper still are those whose own caller a filter left out.
  std::optional<Siblings> callees;
  for (; !levels.empty() && levels.back().depth > depth; levels.pop_back())
    callees = std::move(levels.back());
  if (levels.empty() || levels.back().depth < depth) levels.push_back({depth, call.time, call.time});
  add_gap(levels.back().gaps, levels.back().end, call.time);
  levels.back().end = std::max(levels.back().end, end);

  stretches_.clear();
  if (!callees) return {};
  add_gap(stretches_, call.time, std::min(callees->start, end));
  for (const Stretch& gap : callees->gaps)
    if (gap.start >= call.time && gap.end <= end) stretches_.push_back(gap);
  if (const u64 last = std::max(callees->end, call.time); last < end)
    stretches_.push_back({last, end, static_cast<double>(end - last)});

  // The gaps add up to more than the call's own time if a filter left some of its callees out.
  double total = 0;
  for (const Stretch& stretch : stretches_) total += stretch.weight;
  double passed = 0;
  double given = 0;
  for (Stretch& stretch : stretches_) {
    passed += stretch.weight;
    const double due = std::round(static_cast<double>(call.value) * (passed / total));
    stretch.weight = due - std::exchange(given, due);
  }
  return stretches_;
}

}  // namespace rootward::flame
