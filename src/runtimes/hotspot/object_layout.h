// How a JVM with virtual threads lays out its objects, once it has loaded its first classes.
#pragma once

#include "runtimes/hotspot/classes.h"
#include "runtimes/hotspot/plan.h"

namespace rootward::hotspot {

struct ObjectLayout {
  // The Klass* for what java_class_bits() gives.
  u64 class_from(u64 bits) const { return class_base + (bits << class_shift); }

  // The JavaThread* of each platform thread.
  std::vector<u64> platform_threads(Target target) const;

  // Where the calling thread's JavaThread* lies from its TLS base, if the sample is of such a thread.
  std::optional<i32> find_own_thread(Target target, const Capture& capture) const;

  java_plan plan{};  // Without `thread` and `thread_entry`.
  u64 class_base = 0;
  u32 class_shift = 0;
  u64 array_length = 0;

  struct {
    u64 list, length, array, stack_base, stack_size;
  } threads{};

  // Methods of Continuation.
  u64 enter = 0;  // The oldest frame of each.
  u64 enter_special = 0;
  u64 do_yield = 0;
  u64 compiled_entry = 0;  // An offset in a Method.
};

// The error says what is lacking.
Result<ObjectLayout> read_object_layout(VmTables& vm, Classes& classes, Target target);

}  // namespace rootward::hotspot
