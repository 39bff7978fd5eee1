// Judges frames that come with names alone, from formats that do not say how a stack ended.
#pragma once

#include "model/profile.h"

namespace rootward {

// The leaf that shows a wait as Sample::runnable, in formats that have only stacks.
constexpr std::string_view kRunnableLeaf = "[waiting for a CPU]";

// `root` if a thread of a program starts in this function, `kernel_only` if one
// of the kernel does, and otherwise `unverified`.
StackEnd end_at_function(std::string_view outermost);

// The reason in "[truncated: REASON]", or in the marker of another profiler.
std::optional<StackEnd> end_marked_by(std::string_view frame_name);

// Tells kernel and JIT code by the module's path, or by the address where that is unknown.
FrameKind kind_of_code(std::string_view module_path, u64 address);

// "module+0xADDRESS", or "0xADDRESS" without a module.
std::string name_by_address(std::string_view module_path, u64 address);

}  // namespace rootward
