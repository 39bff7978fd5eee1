// The stacks of threads that were off their CPU already when we came.
#pragma once

#include "capture/copied_sample.h"
#include "process/live_process.h"

namespace rootward {

// Adds what the thread's stack holds now, from its stack pointer to `end`, to a sample that has its
// registers.
void read_waiting_stack(u64 end, u64 stack_budget, CopiedSample& sample);

// The copy is right only if the thread has not run since its registers were read.
class WaitingThreads {
 public:
  explicit WaitingThreads(u64 stack_budget) : stack_budget_(stack_budget) {}

  void copy_stack(CopiedSample& sample);

 private:
  const u64 stack_budget_;
  i32 pid_ = 0;  // Threads come process by process.
  std::vector<MapsLine> maps_;
};

}  // namespace rootward
