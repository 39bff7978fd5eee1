// What the recorder learns about a process, and the BPF program needs to know.
#pragma once

#include "model/capture_plan.h"

namespace rootward {

// How much is copied of a stack whose end is unknown, until a walk has shown what is needed.
constexpr u64 kFirstOpenStackBound = 2 << 20;

struct ProcessSettings {
  u64 open_stack_bound = kFirstOpenStackBound;
  std::array<CapturePlan, 2> plans{};  // By PlanKind.
};

class ProcessControl {
 public:
  virtual ~ProcessControl() = default;

  virtual bool set(i32 pid, const ProcessSettings& settings) = 0;
  virtual void forget(i32 pid) = 0;
};

}  // namespace rootward
