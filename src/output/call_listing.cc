#include "output/call_listing.h"

#include <fmt/core.h>

#include "analysis/function_names.h"
#include "base/text.h"
#include "output/call_order.h"
#include "output/terminal.h"

namespace rootward {
namespace {

// Deeper calls show their depth as a number, so that the listing grows only with the calls.
constexpr u32 kDeepestIndent = 40;

std::string listing_heading(const Thread& thread) {
  std::string heading = thread.comm.empty() ? "thread" : printable(thread.comm);
  if (thread.pid >= 0) return heading + fmt::format(" {}/{}", thread.pid, thread.tid);
  return thread.tid >= 0 ? heading + fmt::format(" {}", thread.tid) : heading;
}

std::string_view what_was_unseen(u8 flags) {
  switch (flags & (Sample::start_unseen | Sample::end_unseen)) {
    case 0: return "";
    case Sample::start_unseen: return " (start unseen)";
    case Sample::end_unseen: return " (end unseen)";
    default: return " (start and end unseen)";
  }
}

}  // namespace

void write_call_listing(const Profile& profile, std::span<const Sample> calls, OutputFile& out) {
  const Terminal terminal = Terminal::of(out);
  const FrameTable& frames = profile.frames;
  const FunctionNames names(frames);
  std::string_view separator;
  for (auto& [thread, samples] : split_by_thread(profile, calls)) {
    order_by_start(profile.stacks, samples);
    out.write(std::exchange(separator, "\n"));
    out.write(terminal.paint(listing_heading(profile.threads[thread]), Ink::bold) + "\n");
    out.write(terminal.paint("     Total       Self  Function", Ink::dim) + "\n");
    StackEnd end = StackEnd::root;
    for (const Sample* call : samples) {
      if (call->stack == kEmptyStack) continue;
      if (std::exchange(end, call->end) != call->end && is_truncated(end))
        out.write(std::string(23, ' ') + terminal.paint(truncation_marker(end), Ink::yellow) + "\n");
      const u32 depth = profile.stacks.depth(call->stack) - 1;
      const FunctionId function = frames.lines(profile.stacks.frame(call->stack)).front().function;
      const std::string_view unseen = what_was_unseen(call->flags);
      out.write(fmt::format("{:>10} {:>10}  {}{}{}{}\n", format_duration(static_cast<double>(call->duration)),
                            format_duration(static_cast<double>(call->value)),
                            std::string(2 * std::min(depth, kDeepestIndent), ' '),
                            depth > kDeepestIndent ? fmt::format("[{}] ", depth + 1) : "",
                            printable(names.of(frames, function).unique_name),
                            unseen.empty() ? "" : terminal.paint(unseen, Ink::dim)));
    }
  }
}

}  // namespace rootward
