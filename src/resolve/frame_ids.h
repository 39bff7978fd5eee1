// Hands out the ids of frames, and collects the new ones until they are named.
#pragma once

#include "resolve/frame_namer.h"

namespace rootward {

// Names that the source has itself, asked once for each distinct frame before the symbolizer is.
// `address` is the process's. `mapping` is null for the kernel, and where nothing is mapped.
using SourceNamer = std::function<std::optional<FrameDescription>(i32 pid, const MappingEvent* mapping,
                                                                  u64 address, bool is_return)>;

class FrameIds {
 public:
  explicit FrameIds(FrameId first) : next_frame_(first) {}

  // Equal descriptions share a frame, so that a script that is run again adds no stacks.
  FrameId add(PendingFrame frame);
  FrameId kernel_frame(u64 address, bool is_return);

  // For an address with no binary: in anonymous memory if `mapping` is set, else in nothing.
  FrameId unknown_frame(i32 pid, const MappingEvent* mapping, u64 address, bool is_return);

  // The source's own name for a frame, if it has one.
  std::optional<FrameId> frame_named_by_source(i32 pid, const MappingEvent* mapping, u64 address,
                                               bool is_return);

  // Every id is void, and they count from 0 again. Gives what they stood for, if keeps_frames.
  std::vector<PendingFrame> forget();

  std::vector<PendingFrame> pending;  // In the order of their ids.
  SourceNamer source_namer;
  bool keeps_frames = false;

 private:
  std::vector<PendingFrame> kept_frames_;
  FrameId next_frame_;
  HashMap<u64, FrameId> kernel_frames_;
  HashMap<std::array<u64, 2>, FrameId> unknown_frames_;  // By address and owner.
  HashMap<std::string, FrameId> described_frames_;
};

}  // namespace rootward
