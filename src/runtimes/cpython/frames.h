// Turns a sample's payload into named Python frames, one evaluation loop at a time.
#pragma once

#include "runtimes/cpython/code_names.h"

namespace rootward::cpython {

class Frames {
 public:
  // The frames that one native frame of the evaluation loop runs, newest first. Those of the tasks that await
  // the running one follow its oldest.
  struct Loop {
    u64 anchor = 0;  // From 3.11: an address in that native frame.
    std::span<const FrameId> frames;
    StackEnd end = StackEnd::root;  // Anything else says why awaiting tasks are missing.
  };

  Frames(const cpython_plan& plan, CodeNames& names, Host& host) : plan_(plan), names_(names), host_(host) {}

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

  // Before 3.11 each frame has its own loop, except a suspended one that throw() passes through. A generator
  // also counts as suspended at the start and end of its own loop, so the newest frame may be either.
  std::size_t loop_count() const { return loops_.size(); }
  bool has_suspended() const { return has_suspended_; }
  bool give_newest_its_own_loop();

 private:
  struct LoopEnd {
    u64 anchor = 0;
    std::size_t frame_count = 0;  // Up to here, in all.
    StackEnd end = StackEnd::root;
  };

  void load_records(const Capture& capture);
  StackEnd ending();
  void add_awaiters(std::span<const cpython_record> records, bool is_whole, const Memory& copies);

  const cpython_plan& plan_;
  CodeNames& names_;
  Host& host_;

  std::vector<cpython_record> records_;
  std::vector<FrameId> frames_;
  std::vector<LoopEnd> loops_;
  std::optional<LoopEnd> suspended_newest_;
  bool has_suspended_ = false;
  u64 newest_ = 0;
  std::size_t next_loop_ = 0;
  StackEnd end_ = StackEnd::runtime;
};

}  // namespace rootward::cpython
