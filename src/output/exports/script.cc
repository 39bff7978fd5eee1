#include <fmt/core.h>

#include <algorithm>

#include "base/text.h"
#include "formats/foreign_frames.h"
#include "formats/text/script_line.h"
#include "output/exports.h"

namespace rootward::exports {
namespace {

// Readers of this text tell kernel and managed code by its module.
std::string script_module(const FrameTable& frames, FunctionId function) {
  const FrameKind kind = frames.function(function).kind;
  const std::string module = module_with_kind(frames.module_path(function), kind);
  if (!module.empty()) return printable(module);
  return kind == FrameKind::kernel ? "[kernel.kallsyms]" : "[unknown]";
}

std::string script_event_name(const Event& event) {
  std::string name = printable(event.name);
  std::replace(name.begin(), name.end(), ' ', '_');
  return name;
}

// A reader would otherwise take the first sample's event for the main one, and guess what values mean.
void declare_script_events(const Profile& profile, OutputFile& out) {
  const auto is_guessed_right = [](const Event& event) {
    return event.kind == EventKind::sampled &&
           (event.unit == Unit::count || event.name.starts_with("cpu-clock"));
  };
  if (profile.events.size() == 1 && is_guessed_right(profile.events.front())) return;
  for (const Event& event : profile.events)
    out.write(fmt::format("{}{} {} {}\n", text::kEventComment, name_of(event.kind), name_of(event.unit),
                          script_event_name(event)));
}

std::string script_lines(const FrameTable& frames, FrameId id) {
  const Frame& frame = frames.frame(id);
  const auto lines = frames.lines(id);
  std::string text;
  for (std::size_t i = lines.size(); i-- > 0;)
    text += fmt::format("\t{:16x} {}+{:#x} ({})\n", frame.address,
                        printable(frames.function_name(lines[i].function)), frame.offset,
                        i > 0 ? "inlined" : script_module(frames, lines[i].function));
  return text;
}

std::string script_marker(std::string_view name) { return fmt::format("\t{:16x} {} ([unknown])\n", 0, name); }

std::string script_header(const Profile& profile, const Sample& sample) {
  const Thread& thread = profile.threads[sample.thread];
  std::string text = thread.comm.empty() ? "[unknown]" : printable(thread.comm);
  text += thread.pid >= 0 ? fmt::format(" {:5}/{:<5} ", thread.pid, thread.tid)
                          : fmt::format(" {:5} ", std::max(thread.tid, 0));
  if (sample.cpu != kNoCpu) text += fmt::format("[{:03}] ", sample.cpu);
  return text + fmt::format("{:5}.{:09}: {:10} {}: \n", sample.time / 1'000'000'000,
                            sample.time % 1'000'000'000, std::max<i64>(sample.value, 0),
                            script_event_name(profile.events[sample.event]));
}

}  // namespace
}  // namespace rootward::exports

namespace rootward {

void write_script(const Profile& profile, std::span<const Sample> samples, OutputFile& out) {
  if (!samples.empty()) exports::declare_script_events(profile, out);
  std::vector<std::string> texts(profile.frames.frame_count());
  for (const Sample& sample : samples) {
    out.write(exports::script_header(profile, sample));
    if ((sample.flags & Sample::runnable) != 0) out.write(exports::script_marker(kRunnableLeaf));
    for (StackId stack = sample.stack; stack != kEmptyStack; stack = profile.stacks.parent(stack)) {
      std::string& text = texts[profile.stacks.frame(stack)];
      if (text.empty()) text = exports::script_lines(profile.frames, profile.stacks.frame(stack));
      out.write(text);
    }
    if (is_truncated(sample.end)) out.write(exports::script_marker(truncation_marker(sample.end)));
    out.write("\n");
  }
}

}  // namespace rootward
