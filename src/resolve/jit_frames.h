// Names for the code that a process compiled while it ran.
#pragma once

#include "resolve/unread_frames.h"

namespace rootward {

// One for each process, until it execs or exits.
class JitFrames {
 public:
  JitFrames(SharedState& shared, HeldFrames& frames, UnreadFrames& unread, i32 pid);
  ~JitFrames();

  // Sees every executable mapping, in a forked child too.
  void on_mapping(const MappingEvent& mapping);

  // Called before each sample's walk. True if a name given earlier may not hold at `time`.
  bool advance_to(u64 time) { return state_ && advance_state_to(time); }

  // Whether any code has been named, as of the last advance.
  bool has_names() const;

  // For an address in executable memory with no ELF file behind it.
  std::optional<FrameId> frame_at(u64 address, bool is_return);

  // The ids that frame_at() has given are void.
  void forget_frames();

 private:
  struct State;

  bool advance_state_to(u64 time);

  SharedState& shared_;
  HeldFrames& frames_;
  UnreadFrames& unread_;
  i32 pid_;
  bool was_running_ = false;      // Before the recording began.
  std::unique_ptr<State> state_;  // Null for the many processes that compile nothing.
};

}  // namespace rootward
