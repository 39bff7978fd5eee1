// Infers a frame's kind and a stack's end from names, for formats that store neither.
#pragma once

#include "model/profile.h"

namespace rootward {

// The leaf that shows a wait as Sample::runnable, in formats that have only stacks.
constexpr std::string_view kRunnableLeaf = "[waiting for a CPU]";

// `root` if a thread of a program starts in this function, `kernel_only` if one
// of the kernel does, `not_sampled` for that entry's frame, and otherwise `unverified`.
StackEnd end_at_function(std::string_view outermost);

// The reason in "[truncated: REASON]", or in the marker of another profiler.
std::optional<StackEnd> end_marked_by(std::string_view frame_name);

// Tells kernel and managed code by the module's path, or by the address where that is unknown.
FrameKind kind_of_code(std::string_view module_path, u64 address);

// For a format with no field for a frame's kind. Where the path does not tell that code is managed, the kind
// goes before it, as in "[javascript] node:fs". The second function takes such a kind off again.
std::string module_with_kind(std::string_view module_path, FrameKind kind);
std::string_view module_without_kind(std::string_view module);

// The kind that a file names. Without a name, it is JIT code if it is managed, and otherwise native.
FrameKind frame_kind_named(std::string_view name, bool is_managed);

// An event of a format that holds no durations of calls, so that calls count as plain hits.
Event event_without_durations(std::string name, EventKind kind, Unit unit);

// Whether this is perf's or our name for the off-CPU event.
bool is_off_cpu_event(std::string_view name);

// "module+0xADDRESS", or "0xADDRESS" without a module.
std::string name_by_address(std::string_view module_path, u64 address);

}  // namespace rootward
