#include "model/stack_end.h"

#include <iterator>

namespace rootward {
namespace {

constexpr std::string_view kNotSampledPrefix = "[not sampled: ";

constexpr StackEndText kStackEndTexts[] = {
    {"whole", "the walk reached the outermost frame", ""},
    {"kernel-only", "the sample has no user side", ""},
    {"unverified", "the input does not say whether the stack is whole", "Record with rootward to find out."},
    {"no-rule", "a function has neither usable unwind tables nor a frame pointer",
     "Build it with -fasynchronous-unwind-tables, or install its debug file."},
    {"no-binary", "a binary is missing, malformed or not the one that ran",
     "Keep binaries in place while recording; for perf.data, supply them with --symfs."},
    {"unreadable", "a part of the stack could not be copied",
     "The kernel had moved, hidden or swapped it out, or it is a fiber's; see docs/reference/stacks.md."},
    {"bad-address", "a return address points outside all code",
     "The function below it has wrong unwind tables or was switching stacks."},
    {"no-progress", "the unwind rules led in a circle", "The function below it has wrong unwind tables."},
    {"budget", "the stack is larger than the byte budget", "Raise it with --stack-budget SIZE."},
    {"dump-end", "the kernel's stack dump ended before the root",
     "Record with rootward as root, which copies the whole stack."},
    {"max-stack", "the stack filled the limit on frames",
     "Raise --max-stack, or record with rootward and no --max-stack or --call-graph, which has no limit."},
    {"chain-end", "the kernel's frame-pointer chain stopped before a known root",
     "Record with rootward's default --call-graph auto, which needs no frame pointers."},
    {"no-call-graph", "the sample was recorded without a user call chain",
     "Record with rootward, or perf -g."},
    {"unsupported", "stacks of this kind of processor or program cannot be unwound",
     "Record with --call-graph fp."},
    {"runtime", "a managed runtime was in a state that cannot be walked", "See docs/reference/runtimes.md."},
    {"call-unseen", "the outer calls began before the trace did", "Trace from the program's start."},
    {"trace-gap", "the trace has a gap, and the calls before it are unknown",
     "Trace fewer functions, or use a larger buffer."},
    {"source", "the program that wrote the input marked the stack as cut", "Record with rootward."},
    {"corrupt-chain", "the kernel's call chain was damaged, most likely by being too long for its record",
     "Keep --max-stack at 8,000 or below, or record with rootward's default --call-graph auto."},
    {"exception", "the thread was jumping to an exception handler, which overwrites its return address",
     "It takes a moment of each throw, and needs no remedy."},
    {"unread-runtime", "the program runs in a runtime whose own frames cannot be read",
     "The notes name it; docs/reference/runtimes.md lists those that can."},
    {"not-sampled", "the program used this time, but no stack could be taken in it", ""},
    {"unknown", "a newer rootward stopped the walk for a reason that this one does not know",
     "Open the file with that rootward to see it."},
    {"not-copied", "a deep stack waited too often to be copied each time, or a task ran while it was read",
     "For a thread's waits, raise --copy-share."},
    {"skid", "the thread had left the function of a precise event by the time that its stack was copied",
     "Leave out :p to get whole stacks, from a few instructions later."},
};
static_assert(std::size(kStackEndTexts) == kStackEndCount);

}  // namespace

const StackEndText& describe(StackEnd end) { return kStackEndTexts[static_cast<std::size_t>(end)]; }

std::optional<StackEnd> stack_end_named(std::string_view name) {
  for (std::size_t i = 0; i < kStackEndCount; ++i)
    if (kStackEndTexts[i].name == name) return static_cast<StackEnd>(i);
  return std::nullopt;
}

std::string truncation_marker(StackEnd end) { return "[truncated: " + std::string(describe(end).name) + "]"; }

std::string not_sampled_frame(std::string_view reason) {
  return std::string(kNotSampledPrefix).append(reason).append("]");
}

std::optional<std::string_view> not_sampled_reason(std::string_view frame_name) {
  if (!frame_name.starts_with(kNotSampledPrefix) || !frame_name.ends_with(']')) return std::nullopt;
  return frame_name.substr(kNotSampledPrefix.size(), frame_name.size() - kNotSampledPrefix.size() - 1);
}

}  // namespace rootward
