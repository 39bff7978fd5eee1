// Turns the hits of a ProbePlan's probes in one thread into entries and exits.
#pragma once

#include <map>

#include "calls/call_stack.h"
#include "calls/probe_plan.h"

namespace rootward::calls {

struct ProbeHit {
  u64 time = 0;
  u64 address = 0;  // In the process.
  u64 stack_pointer = 0;
  u64 value = 0;  // Of the probe's operand.
};

// The calls of a process's suspended fibers, by the stack pointer that each will resume with.
using SuspendedFibers = std::map<u64, CallStack>;

class ProbedThread {
 public:
  // `function` is the frame of the probe's function, if it has one.
  void add(const Probe& probe, FrameId function, const ProbeHit& hit, CallStack& stack,
           SuspendedFibers& fibers);

  // To be called before the stack is flushed.
  void settle(CallStack& stack);

 private:
  // Only the next hit tells whether a jump led to a probed function.
  struct Jump {
    ProbeHit hit;
    FrameId function = 0;
    u64 target = 0;
    std::string_view target_symbol;
    bool loops = false;  // Back to its own function's entry.
  };

  void switch_fiber(const ProbeHit& hit, CallStack& stack, SuspendedFibers& fibers);

  std::optional<Jump> jump_;
  bool has_suspended_ = false;
};

}  // namespace rootward::calls
