// Turns a sample's payload into named Python frames, one evaluation loop at a time.
#pragma once

#include "runtimes/cpython/code_object.h"
#include "runtimes/work_budget.h"

namespace rootward::cpython {

constexpr FrameKind kPythonKind{"python", FrameKind::managed};

class Frames {
 public:
  // The frames that one native frame of the evaluation loop runs, newest first.
  struct Loop {
    u64 anchor = 0;  // An address in that native frame.
    std::span<const FrameId> frames;
  };

  Frames(const cpython_plan& plan, Host& host) : plan_(plan), host_(host), budget_(host) {}

  // Starts on another sample.
  void read(const Capture& capture);

  // Where the newest frame lay in the process.
  u64 newest() const { return newest_; }

  // The newest loop that has not been taken, if the payload has all its frames.
  std::optional<Loop> peek() const;
  void take() { ++next_loop_; }

  // The frames of the loop in which the payload breaks off.
  std::span<const FrameId> unfinished() const;

  // Root if the payload holds every frame of the thread, or else why it does not.
  StackEnd end() const { return end_; }

 private:
  struct LoopEnd {
    u64 anchor = 0;
    std::size_t frame_count = 0;  // Up to here, in all.
  };

  void add(const cpython_record& record, const Memory& copies);
  std::optional<Code> load_code(const cpython_record& record, const Memory& copies);
  std::optional<FrameId> frame_in(u32 code, i32 offset);
  FrameId unknown_frame();
  void forget_codes();

  cpython_plan plan_;
  Host& host_;
  WorkBudget budget_;

  std::vector<Code> codes_;
  std::size_t code_bytes_ = 0;
  HashMap<std::array<u64, 2>, u32> code_index_;  // By address and stamp.
  HashMap<std::array<u64, 2>, FrameId> by_record_;
  HashMap<u64, FrameId> at_line_;  // By index in codes_ and line.
  std::optional<FrameId> unknown_;

  // The sample in hand.
  std::vector<FrameId> frames_;
  std::vector<LoopEnd> loops_;
  u64 newest_ = 0;
  std::size_t next_loop_ = 0;
  StackEnd end_ = StackEnd::runtime;
};

}  // namespace rootward::cpython
