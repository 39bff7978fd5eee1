#include "unwind/last_walk.h"

#include <algorithm>

namespace rootward {

bool LastWalk::begin(const Capture& capture, std::array<u64, 2> code_version) {
  constexpr std::size_t kFewestSegments = 4;
  if (!capture.owner || capture.segments.size() < kFewestSegments) return false;
  held_owner_ = owner_.lock();
  if (std::exchange(code_version_, code_version) != code_version || !held_owner_) checkpoints_.clear();
  new_segments_ = capture.segments;
  new_checkpoints_.clear();
  next_ = 0;
  reused_ = {};
  return true;
}

u64 LastWalk::unchanged_up_to(u64 address) const {
  const auto holds_it = [address](const Segment& each) { return address - each.address < each.bytes.size(); };
  auto before = std::ranges::find_if(segments_, holds_it);
  auto now = std::ranges::find_if(new_segments_, holds_it);
  if (before == segments_.end() || now == new_segments_.end()) return address;
  u64 end = now->address;
  for (; before != segments_.end() && now != new_segments_.end(); ++before, ++now) {
    if (now->address != end || before->address != end || now->bytes.data() != before->bytes.data() ||
        now->bytes.size() != before->bytes.size())
      break;
    end += now->bytes.size();
  }
  return end;
}

void LastWalk::skip_known_frames(PlainState& state, bool was_plain, std::vector<FrameId>& frames) {
  const auto depth = static_cast<u32>(frames.size());
  new_checkpoints_.push_back({state, depth, was_plain});
  while (next_ < checkpoints_.size() && checkpoints_[next_].state.sp < state.sp) ++next_;
  if (next_ + 1 >= checkpoints_.size() || checkpoints_[next_].state != state ||
      !checkpoints_[next_ + 1].was_plain)
    return;
  // The frames up to a checkpoint were read from below its stack pointer.
  const u64 end = unchanged_up_to(state.sp);
  const u32 first = checkpoints_[next_].frames_before;
  const auto passed = std::span(checkpoints_).subspan(next_ + 1);
  const auto is_known = [end](const Checkpoint& each) { return each.was_plain && each.state.sp <= end; };
  const auto unknown = std::ranges::find_if_not(passed, is_known);
  for (auto copy = new_checkpoints_.insert(new_checkpoints_.end(), passed.begin(), unknown);
       copy != new_checkpoints_.end(); ++copy)
    copy->frames_before += depth - first;
  next_ += unknown - passed.begin();
  const std::span known = frames_.subspan(first, checkpoints_[next_].frames_before - first);
  frames.insert(frames.end(), known.begin(), known.end());
  if (known.size() > reused_.count) reused_ = {first, depth, known.size()};
  state = checkpoints_[next_].state;
}

void LastWalk::finish(const Capture& capture, const std::vector<FrameId>& frames) {
  held_owner_.reset();
  owner_ = capture.owner;
  segments_.assign(capture.segments.begin(), capture.segments.end());
  std::swap(checkpoints_, new_checkpoints_);
  if (checkpoints_.size() < 2) return;
  const bool has_room = frames.size() <= room_.size();
  if (!has_room || frames_.size() - reused_.from != frames.size() - reused_.to) reused_ = {};
  if (!has_room) room_.resize(frames.size() + frames.size() / 4);
  frames_ = std::span(room_).last(frames.size());
  const std::span all(frames);
  std::ranges::copy(all.first(reused_.to), frames_.begin());
  std::ranges::copy(all.subspan(reused_.to + reused_.count),
                    frames_.subspan(reused_.to + reused_.count).begin());
}

}  // namespace rootward
