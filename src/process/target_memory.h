// The memory of a profiled process, beyond what its samples copied.
#pragma once

#include <functional>
#include <memory>

#include "base/bytes.h"

namespace rootward {

class TargetMemory {
 public:
  enum class Kind : u8 {
    none,      // Every read fails, as for the processes of a perf.data file.
    running,   // It is read some milliseconds after the sample, and may have changed since.
    snapshot,  // It is as it was at the sample, as in a core file.
  };

  virtual ~TargetMemory() = default;

  virtual Kind kind() const = 0;

  // Returns how many bytes it got. The content is untrusted.
  virtual std::size_t read(u64 address, std::span<u8> into) = 0;

  // Names a thread that ran a moment ago. Once the main thread has exited, only the ids of the
  // other threads lead to a running process's memory.
  virtual void saw_thread(i32 /*tid*/) {}
};

using OpenMemory = std::function<std::unique_ptr<TargetMemory>(i32 pid)>;

std::unique_ptr<TargetMemory> open_live_memory(i32 pid);
std::unique_ptr<TargetMemory> open_no_memory(i32 pid);

}  // namespace rootward
