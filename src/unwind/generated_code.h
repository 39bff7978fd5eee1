// Code that a JIT generated has no tables, and is walked by its frame pointer. In a prologue and an
// epilogue that still or again belongs to the caller, so following it would skip the caller.
#pragma once

#include "unwind/frame_rule.h"
#include "unwind/memory.h"

namespace rootward {

// How many bytes of code rule_outside_frame() can use.
constexpr std::size_t kFrameEdgeBytes = 64;

// The rule at the start of `code`, if the next instructions set up a frame or return without leaving one.
// On aarch64 it gives only a lower bound for the caller's stack pointer.
std::optional<Rule> rule_outside_frame(Arch arch, Bytes code);

// For x86-64 code that cannot be read: whether the top of the stack is as in a prologue or an epilogue.
template <class IsReturnAddress>
bool looks_outside_frame(const Memory& memory, u64 sp, u64 fp, IsReturnAddress is_return_address) {
  u64 top = 0;
  if (!memory.read(sp, top)) return false;
  return (top != fp || memory.read(sp + sizeof top, top)) && is_return_address(top);
}

}  // namespace rootward
