// The stubs that bring a continuation's frames back from the heap. The tables do not describe them, and a
// stripped JVM does not name them, so they are found by their instructions.
#pragma once

#include "runtimes/hotspot/processor.h"

namespace rootward::hotspot {

// It is part of the name of the blob that holds them.
constexpr std::string_view kThawStubsName = "continuation";

struct ThawStubs {
  // Nothing if `blob` is another.
  static std::optional<ThawStubs> in(const Blob& blob, const Processor& processor, Target target);

  // First comes the stub that Continuation.enterSpecial calls to mount a thread, and then the barriers.
  CodeRange code;

  // The return address of the oldest frame on the stack, while it has callers on the heap.
  u64 return_barrier = 0;

  u16 thread_entry = 0;  // Where a JavaThread has its ContinuationEntry*.
};

}  // namespace rootward::hotspot
