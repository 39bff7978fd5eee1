#include "unwind/stack_joiner.h"

#include <algorithm>

namespace rootward {
namespace {

// How far from the sample a witness may be, in nanoseconds, if the other is absent or out of reach.
constexpr u64 kLoneWitnessReach = 20'000'000;
constexpr u64 kNever = ~u64{0};

// The oldest waypoints of a cut walk, which a witness must share. The newer
// ones change too quickly to be of use.
std::span<const Waypoint> overlap_of(const Walk& cut) {
  const std::size_t count = cut.waypoints.size();
  return std::span(cut.waypoints).last(std::min(count, std::clamp<std::size_t>(count / 4, 1, 32)));
}

// The frames of `whole` from the last waypoint of `cut` on, if it passes the whole overlap; else none.
std::span<const FrameId> older_frames_in(const Walk& whole, const Walk& cut) {
  const std::span<const Waypoint> overlap = overlap_of(cut);
  if (overlap.empty()) return {};
  const auto same = [](const Waypoint& a, const Waypoint& b) { return a.sp == b.sp && a.pc == b.pc; };
  const auto found =
      std::search(whole.waypoints.begin(), whole.waypoints.end(), overlap.begin(), overlap.end(), same);
  if (found == whole.waypoints.end()) return {};
  return std::span(whole.frames).subspan(found[static_cast<i64>(overlap.size()) - 1].frames_before);
}

// Whether the return addresses of the overlap are still in their places in `later`.
bool overlap_survives(const Walk& cut, const Segment& copy, const Memory& later, u64 unsigned_bits) {
  const std::span<const Waypoint> overlap = overlap_of(cut);
  const Memory dump({&copy, 1});
  // On aarch64 a return address lies at the bottom of its frame, whose top may be beyond the dump.
  const u64 end = (copy.address + copy.bytes.size()) & ~u64{7};
  return !overlap.empty() && std::all_of(overlap.begin(), overlap.end(), [&](const Waypoint& waypoint) {
    u64 word = 0;
    for (u64 slot = std::min(waypoint.sp, end) - sizeof word; dump.read(slot, word); slot -= sizeof word)
      if (u64 now = 0; (word & unsigned_bits) == waypoint.pc) return later.read(slot, now) && now == word;
    return false;
  });
}

}  // namespace

bool StackJoiner::walk_later_copy(CodeMap& code, SiteCache& sites, const Capture& capture, const Walk& cut) {
  if (capture.segments.size() != 1) return false;
  const Segment& dump = capture.segments.front();
  const Memory later({&capture.later, 1});
  if (!overlap_survives(cut, dump, later, code.unsigned_bits())) return false;
  const u64 dump_end = dump.address + dump.bytes.size();
  const Segment segments[] = {dump, {dump_end, later.bytes_at(dump_end)}};
  Capture combined = capture;
  combined.segments = segments;
  walk_stack(code, sites, combined, scratch_, true);
  return scratch_.end == StackEnd::root;
}

bool StackJoiner::join(CodeMap& code, SiteCache& sites, const Capture& capture, u64 time, Walk& walk) {
  if (ahead_.time != 0 && ahead_.time <= time) {
    if (ahead_.time > earlier_.time) std::swap(earlier_, ahead_);
    ahead_.time = 0;
  }
  if (walk.end == StackEnd::root) {
    earlier_.walk = walk;
    earlier_.time = time;
  }
  if (walk.end != StackEnd::dump_end) return false;

  const std::size_t newer = walk.waypoints.empty() ? 0 : walk.waypoints.back().frames_before;
  const std::span<const FrameId> before = older_frames_in(earlier_.walk, walk);
  std::span<const FrameId> after;
  if (capture.later_time != 0 && walk_later_copy(code, sites, capture, walk)) {
    std::swap(ahead_.walk, scratch_);
    ahead_.time = capture.later_time;
    after = std::span(ahead_.walk.frames).subspan(std::min(newer, ahead_.walk.frames.size()));
  }

  const u64 age = before.empty() ? kNever : time - earlier_.time;
  const u64 delay = after.empty() ? kNever : capture.later_time - time;
  if (capture.later_time > time + kWitnessReach) late_copy_time_ = capture.later_time;
  const bool was_held_up = capture.later_time != 0 && capture.later_time == late_copy_time_;
  const bool is_near =
      std::max(age, delay) <= kWitnessReach || (std::min(age, delay) <= kLoneWitnessReach && !was_held_up);
  if (!is_near || (!before.empty() && !after.empty() && !std::ranges::equal(before, after))) return false;

  const std::span<const FrameId> older = after.empty() ? before : after;
  walk.frames.resize(newer);
  walk.frames.insert(walk.frames.end(), older.begin(), older.end());
  walk.end = StackEnd::root;
  return true;
}

}  // namespace rootward
