// Marks the places in one process's stacks where a runtime's own frames are missing.
//
// The mark is a frame, "[Ruby: frames not read]", that stands as the caller of the interpreter's native
// frame. The native frames all stay, so a function's own time is what it would be without the mark.
#pragma once

#include <bitset>

#include "resolve/shared_state.h"

namespace rootward {

class UnreadFrames {
 public:
  UnreadFrames(HeldFrames& frames, Notes& notes) : frames_(frames), notes_(notes) {}

  // `frame` runs functions of `runtime`, which must last until clear().
  void add_interpreter(FrameId frame, const UnreadRuntime& runtime) {
    interpreters_[frame] = &runtime;
    may_be_interpreter_.set(frame % may_be_interpreter_.size());
  }
  void add_named_jit_frame(FrameId frame) { named_jit_frames_[frame] = true; }

  bool is_empty() const { return interpreters_.size() == 0; }
  void forget_interpreters() { interpreters_.clear(); }
  void forget(std::span<const FrameId> freed);
  void clear();

  // The mark that belongs between two frames, if any. A run of one runtime's frames gets a single one.
  std::optional<FrameId> mark_between(std::optional<FrameId> caller, FrameId callee);

  // Returns whether it inserted any.
  bool insert_marks(std::vector<FrameId>& leaf_first);

 private:
  HeldFrames& frames_;
  Notes& notes_;
  HashMap<u64, const UnreadRuntime*> interpreters_;
  std::bitset<2048> may_be_interpreter_;  // By the low bits of the id. It spares most frames a lookup.
  HashMap<u64, bool> named_jit_frames_;
  std::unordered_map<const UnreadRuntime*, FrameId> marks_;
  std::vector<FrameId> marked_;
};

// How a stack with a mark ends. A limit that cut it stays the reason, since that hides native frames too.
StackEnd end_with_unread_frames(StackEnd end);

}  // namespace rootward
