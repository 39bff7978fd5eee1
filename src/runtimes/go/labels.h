// The labels that runtime/pprof keeps for a goroutine. A set of them never changes once it is made.
#pragma once

#include <functional>

#include "model/label_table.h"
#include "runtimes/go/plan.h"
#include "runtimes/runtime.h"

namespace rootward::go {

// Fills all of its second argument from an address, or says that it cannot.
using ReadMemory = std::function<bool(u64, std::span<u8>)>;

// `address` is the value of g.labels. What cannot be read is marked, as "[not read]".
Labels read_labels(u64 address, const go_plan& plan, const ReadMemory& read);

// The same from what a sample copied. A constant that the program has never touched is in no page of its
// memory yet, so the file stands in for that.
Labels read_copied_labels(u64 address, const go_plan& plan, const Memory& copied, const MappedBinary& mapped);

}  // namespace rootward::go
