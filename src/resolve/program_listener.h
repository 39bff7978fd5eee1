// Hears which processes have a runtime, in the order of the records.
#pragma once

#include "base/bytes.h"

namespace rootward {

class ProgramListener {
 public:
  virtual ~ProgramListener() = default;

  // The process has mapped or inherited one. This may be told again.
  virtual void on_runtime(i32 pid, u64 time) = 0;

  // Its last thread has exited, or it has begun another program. This is told of any process.
  virtual void on_program_end(i32 pid, u64 time) = 0;
};

}  // namespace rootward
