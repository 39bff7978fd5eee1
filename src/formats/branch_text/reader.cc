#include "formats/branch_text/reader.h"

#include <fmt/core.h>

#include "calls/cold_part.h"
#include "calls/thread_stacks.h"
#include "formats/branch_text/branch_line.h"
#include "formats/text/skipped_lines.h"
#include "formats/text/text_index.h"
#include "os/line_reader.h"

namespace rootward {
namespace branch_text {
namespace {

constexpr u8 kLongestInstruction = 15;

class Replayer {
 public:
  Replayer(const InputStream& input, Profile& profile, SampleSink& sink)
      : profile_(profile),
        expansion_(&input, &profile),
        replay_{profile, sink, profile.intern_event(calls::calls_event()),
                profile.frames.add_frame(calls::untraced_frame())},
        stacks_(replay_) {}

  void add(const Line& line) {
    if (line.kind == Line::error) return add_gap(line);
    ThreadId& thread = threads_[static_cast<u32>(line.tid)];
    thread = profile_.threads.intern(line.pid, line.tid, line.comm);
    if (thread == threads_counted_) {
      ++threads_counted_;
      expansion_.keep(sizeof(calls::CallStack));
    }
    expansion_.check();
    calls::CallStack& stack = stacks_.of(thread, line.cpu);
    if (line.kind == Line::abort)
      stack.abort_transaction();
    else if (line.in_transaction)
      stack.begin_transaction();
    else
      stack.commit_transaction();

    const calls::Branch branch = branch_of(line);
    if (line.trace_ends)
      stack.stop(branch);
    else if (line.trace_begins)
      stack.resume(line.time, branch.to);
    else if (line.kind != Line::abort)
      stack.apply(branch);
  }

  void finish() {
    stacks_.finish();
    calls::note_gaps(profile_, gaps_);
  }

 private:
  void add_gap(const Line& line) {
    ++gaps_;
    // Without the tid field, all lines are one thread's.
    const ThreadId* thread = threads_.find(static_cast<u32>(line.tid));
    if (thread == nullptr) thread = threads_.find(static_cast<u32>(-1));
    if (thread != nullptr) stacks_.of(*thread, line.cpu).gap();
  }

  calls::Branch branch_of(const Line& line) {
    calls::Branch branch{
        .time = line.time, .from = place(line.from, false), .to = place(line.to, line.kind == Line::call)};
    if (line.kind <= Line::leave_kernel) branch.kind = static_cast<calls::Branch::Kind>(line.kind);
    // The text does not tell an instruction's length. An interrupted one runs again.
    branch.return_address = branch.from.address + (line.kind == Line::call ? 1 : 0);
    branch.return_slack = kLongestInstruction - 1;
    return branch;
  }

  calls::CodePosition place(std::string_view text, bool is_called) {
    const auto [number, is_new] = texts_.insert(text);
    if (is_new) places_.push_back(make_place(parse_location(text), is_called));
    return places_[number];
  }

  calls::CodePosition make_place(const Location& location, bool is_called) {
    std::string_view name = location.symbol.substr(0, location.symbol.find("@@"));
    const std::string_view owner = calls::owner_of_cold_part(name);
    if (!owner.empty()) name = owner;
    calls::CodePosition place{.address = location.address, .is_vague = name.empty()};
    place.is_start =
        !place.is_vague && owner.empty() && (location.offset ? *location.offset == 0 : is_called);
    place.is_outermost = name == "_start" && location.offset.value_or(0) == 0;

    std::string shown(name);
    if (place.is_vague)
      shown = fmt::format("{}+{:#x}", location.module.empty() ? "[unknown]" : base_name(location.module),
                          location.address);
    FrameTable& frames = profile_.frames;
    const FunctionId function = frames.intern_function(
        {frames.intern_string(shown), frames.intern_module({frames.intern_string(location.module)}),
         calls::is_kernel_address(location.address) ? FrameKind::kernel : FrameKind::native});
    const auto [frame, is_new] = frames_.insert(function);
    const SourceLine line{function};
    if (is_new) *frame = frames.add_frame(location.address - location.offset.value_or(0), 0, {&line, 1});
    place.function = *frame;
    return place;
  }

  Profile& profile_;
  Expansion expansion_;
  ThreadId threads_counted_ = 0;
  calls::Replay replay_;
  calls::ThreadStacks stacks_;
  text::TextIndex texts_{expansion_};
  std::vector<calls::CodePosition> places_;  // By the number in texts_.
  HashMap<u64, FrameId> frames_;             // By function.
  HashMap<u64, ThreadId> threads_;           // By tid.
  u64 gaps_ = 0;
};

bool is_comment_or_blank(std::string_view line) {
  line = trim(line);
  return line.empty() || line.starts_with('#');
}

}  // namespace
}  // namespace branch_text

bool is_branch_text(std::string_view start) {
  for (int lines = 0; lines < 50 && !start.empty();) {
    const std::string_view text = take_line(start);
    // Sampled text has decoder errors too.
    if (const auto line = branch_text::parse_line(text); line && line->kind != branch_text::Line::error)
      return true;
    if (!branch_text::is_comment_or_blank(text)) ++lines;
  }
  return false;
}

Result<> read_branch_text(InputStream& input, Profile& profile, SampleSink& sink) {
  profile.properties["format"] = "perf script branches";
  branch_text::Replayer replayer(input, profile, sink);
  text::SkippedLines skipped;
  LineReader lines(input);
  for (std::string_view text; lines.next(text);) {
    if (const auto line = branch_text::parse_line(text))
      replayer.add(*line);
    else if (!branch_text::is_comment_or_blank(text))
      skipped.add(lines.number(), text);
  }
  replayer.finish();
  skipped.report(profile, "a branch");
  return {};
}

}  // namespace rootward
