// Where a process keeps its goroutines, and where their fields are.
//
// The garbage collector needs a description of the type runtime.g, so even a stripped program has one, with
// the names and offsets of its fields.
#pragma once

#include "runtimes/go/labels.h"
#include "runtimes/go/runtime_code.h"

namespace rootward::go {

// Addresses as linked.
struct GoroutineGlobals {
  static std::optional<GoroutineGlobals> find(Arch arch, const RuntimeCode& code);

  u64 count = 0;           // runtime.allglen
  u64 list = 0;            // runtime.allgptr
  std::vector<u64> types;  // One of these describes runtime.g.
};

// Offsets in runtime.g.
struct GoroutineLayout {
  static constexpr u64 kLargest = 1024;

  // The description holds pointers, so it is read from the process, once that has been relocated.
  static std::optional<GoroutineLayout> read(u64 type, const ReadMemory& read);

  u64 size = 0;  // To the end of the last of these.
  u64 status = 0;
  u64 id = 0;
  u64 run_count = 0;  // One byte, which counts up each time that the goroutine stops running.
  u64 locked_thread = 0;
  u64 labels = 0;
  u64 saved_lr = 0;
  u64 saved_fp = 0;
};

}  // namespace rootward::go
