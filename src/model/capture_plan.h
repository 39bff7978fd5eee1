// How a runtime tells the BPF program what else to copy from its process.
#pragma once

#include <array>

#include "base/bytes.h"

namespace rootward {

// A process has one slot for each kind, so that runtimes can share a process.
enum class PlanKind : u8 { cpython, go };

// Addresses and offsets, in a layout that a runtime shares with its part of
// the BPF program (capture/bpf/KIND.bpf.h). All zeros means no plan.
using CapturePlan = std::array<u64, 16>;

}  // namespace rootward
