// Hands out the ids of frames. Those of a file that is read are named at once and forgotten. Those of a live
// run are kept for its sinks to name, and are used again only once nothing refers to them.
#pragma once

#include <deque>
#include <functional>
#include <mutex>

#include "resolve/frame_namer.h"

namespace rootward {

// Names that the source has itself, asked once for each distinct frame before the symbolizer is.
// `address` is the process's. `mapping` is null for the kernel, and where nothing is mapped.
using SourceNamer = std::function<std::optional<FrameDescription>(i32 pid, const MappingEvent* mapping,
                                                                  u64 address, bool is_return)>;

// The walking threads of a live run may add frames at the same time.
class FrameIds {
 public:
  explicit FrameIds(FrameId first) : next_frame_(first) {}

  // Equal descriptions share a frame, so that a script that is run again adds no stacks.
  FrameId add(PendingFrame frame);

  // For one thread at a time.
  FrameId kernel_frame(u64 address, bool is_return);

  // For an address with no binary: in anonymous memory if `mapping` is set, else in nothing.
  FrameId unknown_frame(i32 pid, const MappingEvent* mapping, u64 address, bool is_return);

  // The source's own name for a frame, if it has one.
  std::optional<FrameId> frame_named_by_source(i32 pid, const MappingEvent* mapping, u64 address,
                                               bool is_return);

  // To be called before the first frame. It makes the next four usable, and leaves `pending` empty.
  void keep_frames() { keeps_frames_ = true; }
  bool keeps_frames() const { return keeps_frames_; }
  u32 size() const { return next_frame_; }
  const PendingFrame& operator[](FrameId frame) const { return *kept_[frame]; }

  // Frees the frames that are not `held` (a flag for each id), not the kernel's, and not in a binary that
  // `is_in_use`. Gives their ids.
  std::vector<FrameId> free_unused(const std::vector<bool>& held,
                                   const std::function<bool(const Binary&)>& is_in_use);

  std::vector<PendingFrame> pending;  // In the order of their ids.
  SourceNamer source_namer;

 private:
  FrameId next_id(PendingFrame frame);

  std::recursive_mutex mutex_;
  bool keeps_frames_ = false;
  std::deque<std::optional<PendingFrame>> kept_;
  std::vector<FrameId> free_;
  FrameId next_frame_;
  HashMap<u64, FrameId> kernel_frames_;
  HashMap<std::array<u64, 2>, FrameId> unknown_frames_;  // By address and owner.
  HashMap<std::string, FrameId> described_frames_;
};

// The frames that one process's caches may refer to, other than those of its binaries.
class HeldFrames {
 public:
  explicit HeldFrames(FrameIds& ids) : ids_(ids) {}

  FrameId add(FrameDescription description) { return hold(ids_.add(std::move(description))); }
  FrameId hold(FrameId frame) {
    if (ids_.keeps_frames() && known_.insert(frame).second) frames_.push_back(frame);
    return frame;
  }

  const std::vector<FrameId>& frames() const { return frames_; }
  void clear() {
    known_.clear();
    frames_ = {};
  }

 private:
  FrameIds& ids_;
  HashMap<u64, bool> known_;
  std::vector<FrameId> frames_;
};

}  // namespace rootward
