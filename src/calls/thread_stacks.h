// The stacks of all threads in a trace.
#pragma once

#include <unordered_map>

#include "calls/call_stack.h"
#include "model/events.h"

namespace rootward::calls {

class ThreadStacks {
 public:
  // `replay` must outlive this.
  explicit ThreadStacks(Replay& replay) : replay_(replay) {}

  // Each CPU runs an idle task of its own, and all have tid 0. The reference lasts until the
  // thread exits. `end` is for a thread that is new here, as in CallStack's constructor.
  CallStack& of(ThreadId thread, u32 cpu, StackEnd end = StackEnd::call_unseen);

  // `thread` is the one that the event is about, under its new name.
  void on_task(const TaskEvent& task, ThreadId thread);

  // Ends the calls that are still open, at `time` or else where their threads were last seen.
  void finish(u64 time = 0);

 private:
  Replay& replay_;
  std::unordered_map<u64, CallStack> stacks_;  // By tid and, for the idle tasks, CPU.
};

// Tells the user how many gaps a trace had, if any.
void note_gaps(Profile& profile, u64 gaps);

}  // namespace rootward::calls
