// What the recorder learns about a process, and the BPF program needs to know.
#pragma once

#include "runtimes/plan.h"

namespace rootward {

// How much is copied of a stack whose end is unknown, until a walk has shown what is needed.
constexpr u64 kFirstOpenStackBound = 2 << 20;

class ProcessControl {
 public:
  virtual ~ProcessControl() = default;

  // False if samples do not come from the BPF program.
  virtual bool set(i32 pid, const rw_process& settings) = 0;
  virtual void forget(i32 pid) = 0;

  // For the processes of an executable that have no plan of their own with that tag. Only one thread calls
  // this, while any number call the two above.
  virtual void add_program_plan(const rw_program& program, const rw_plan& plan) = 0;
};

}  // namespace rootward
