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
  while (next_ + 1 < checkpoints_.size() && checkpoints_[next_ + 1].was_plain &&
         checkpoints_[next_ + 1].state.sp <= end) {
    const Checkpoint& passed = checkpoints_[++next_];
    new_checkpoints_.push_back({passed.state, depth + passed.frames_before - first, true});
  }
  frames.insert(frames.end(), frames_.begin() + first, frames_.begin() + checkpoints_[next_].frames_before);
  state = checkpoints_[next_].state;
}

void LastWalk::finish(const Capture& capture, const std::vector<FrameId>& frames) {
  held_owner_.reset();
  owner_ = capture.owner;
  segments_.assign(capture.segments.begin(), capture.segments.end());
  std::swap(checkpoints_, new_checkpoints_);
  frames_.assign(frames.begin(),
                 frames.begin() + (checkpoints_.empty() ? 0 : checkpoints_.back().frames_before));
}

}  // namespace rootward
