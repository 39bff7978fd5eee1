// The part of a run's tables that one sink's samples use, under ids of the sink's own that count from 0.
#pragma once

#include "model/label_limit.h"
#include "sinks/sink.h"

namespace rootward {

class OwnTables {
 public:
  explicit OwnTables(const RunTables& run);

  // The same sample in terms of `profile`.
  Sample copy(const Sample& sample);

  // The frames that have been given ids since the last call, in order. Naming them is the sink's business.
  std::vector<PendingFrame> take_new_frames() { return std::exchange(new_frames_, {}); }

  void forget_ids(std::span<const FrameId> freed);

  Profile profile;

 private:
  StackId copy_stack(StackId stack);

  const RunTables& run_;
  // By the run's id: ours plus 1, or 0 if there is none yet.
  std::vector<u32> frames_;
  std::vector<u32> threads_;
  std::vector<StackId> stacks_;  // By the run's id; the empty stack if there is none yet.
  HashMap<u64, LabelSetId> labels_;
  LabelLimit label_limit_;
  FrameId frame_count_ = 0;
  std::vector<PendingFrame> new_frames_;
  std::vector<StackId> uncopied_;
};

}  // namespace rootward
