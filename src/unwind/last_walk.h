// Spares a walk the outer frames that have not changed since the thread's last one.
//
// Over plain frames, a walk is a function of the pc, the stack and frame pointers, the memory above the stack
// pointer, and the sites. If all of those are as they were, so is the result. Memory counts as unchanged only
// where both captures point to the very same bytes, as they do for the pages that the mirror has vouched for.
#pragma once

#include "model/capture.h"
#include "model/stack_table.h"

namespace rootward {

// All that a walk over plain frames carries from one to the next.
struct PlainState {
  bool operator==(const PlainState&) const = default;

  u64 pc = 0;
  u64 sp = 0;
  u64 fp = 0;
};

class LastWalk {
 public:
  // `code_version` changes whenever a site may have. Nothing is reused unless somebody else has kept the
  // owner of the last capture alive. False if the capture is not worth the trouble; the others are then not
  // called.
  bool begin(const Capture& capture, std::array<u64, 2> code_version);

  // Whenever the walk has come to a new segment. `was_plain` tells whether all frames since the last call
  // were. Appends the frames from there on that are known, and moves `state` to their caller.
  void skip_known_frames(PlainState& state, bool was_plain, std::vector<FrameId>& frames);

  void finish(const Capture& capture, const std::vector<FrameId>& frames);

 private:
  struct Checkpoint {
    PlainState state;
    u32 frames_before = 0;
    bool was_plain = false;
  };

  struct Reused {
    std::size_t from = 0;  // In frames_.
    std::size_t to = 0;
    std::size_t count = 0;
  };

  u64 unchanged_up_to(u64 address) const;

  std::array<u64, 2> code_version_{};
  std::weak_ptr<const void> owner_;
  std::vector<Segment> segments_;
  std::vector<Checkpoint> checkpoints_;
  std::vector<FrameId> room_;
  std::span<FrameId> frames_;  // The end of room_, so that outer frames stay in place as the depth changes.

  // Of the walk in progress.
  std::shared_ptr<const void> held_owner_;
  std::span<const Segment> new_segments_;
  std::vector<Checkpoint> new_checkpoints_;
  std::size_t next_ = 0;  // In checkpoints_.
  Reused reused_;         // The longest part.
};

}  // namespace rootward
