// The steps of heap_steps.h, over any source of the process's memory.
#pragma once

#include <functional>

#include "runtimes/hotspot/plan.h"
#include "runtimes/stopped_thread.h"

namespace rootward::hotspot {

// An object is given by its address, and null or what cannot be followed by 0.
struct Heap {
  u32 integer(u64 address) const;
  u64 reference(u64 field) const;
  u64 root(u64 slot) const;
  u64 class_bits(u64 object) const;
  u64 collections() const;

  // Appends those with frames from `newest` on, until there are `most`.
  void list_chunks(u64 newest, std::size_t most, std::vector<java_chunk>& chunks) const;

  const java_plan& plan;
  std::function<u64(u64 address)> word;  // 0 if it cannot be read.
};

// What capture.bpf.h does, for a thread that ptrace has stopped.
void copy_chunks(StoppedThread& thread, const java_plan& plan, u64 sp);

}  // namespace rootward::hotspot
