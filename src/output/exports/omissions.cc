#include "output/exports/omissions.h"

#include <fmt/core.h>

#include "base/text.h"
#include "formats/stored_kinds.h"

namespace rootward::exports {
namespace {

struct Detail {
  enum : u32 {
    times = 1 << 0,
    thread_ids = 1 << 1,
    cpus = 1 << 2,
    labels = 1 << 3,
    durations = 1 << 4,
    joined_marks = 1 << 5,
    modules = 1 << 6,
    source_lines = 1 << 7,
    inline_marks = 1 << 8,
    frame_kinds = 1 << 9,
    new_kind_names = 1 << 10,
  };
};

// In the order of the bits.
constexpr std::string_view kDetailNames[] = {"times",
                                             "thread ids",
                                             "CPU numbers",
                                             "labels",
                                             "the durations of calls",
                                             "which stacks were joined",
                                             "modules",
                                             "line numbers",
                                             "inline marks",
                                             "frame kinds",
                                             "the names of some frame kinds"};

u32 details_held_by(std::string_view format, bool annotate) {
  constexpr u32 kTimeline = Detail::times | Detail::thread_ids;
  constexpr u32 kMarks = Detail::inline_marks | Detail::frame_kinds;
  if (format == "folded") return annotate ? kMarks : 0;
  if (format == "pprof") return ~u32{Detail::times | Detail::cpus | Detail::durations};
  if (format == "speedscope") return Detail::thread_ids | Detail::modules;
  if (format == "firefox") return kTimeline | Detail::modules | Detail::frame_kinds | Detail::new_kind_names;
  if (format == "chrome") return kTimeline | Detail::durations;
  const u32 of_script = kTimeline | kMarks | Detail::cpus | Detail::modules;
  return format == "perf" ? of_script | Detail::joined_marks | Detail::source_lines : of_script;
}

u32 details_of_frame(const FrameTable& frames, FrameId frame) {
  u32 details = 0;
  if (frames.lines(frame).size() > 1) details |= Detail::inline_marks;
  for (const SourceLine& line : frames.lines(frame)) {
    if (line.line != 0) details |= Detail::source_lines;
    if (!frames.module_path(line.function).empty()) details |= Detail::modules;
    const FrameKind& kind = frames.function(line.function).kind;
    if (kind != FrameKind::native) details |= Detail::frame_kinds;
    if (kind != stored_kinds::kByNumber[stored_kinds::number_of(kind)]) details |= Detail::new_kind_names;
  }
  return details;
}

u32 details_of(std::span<const Sample> samples, const Profile& profile) {
  const bool has_common_labels = !profile.labels[0].empty();
  u32 details = 0;
  std::vector<bool> is_stack_seen(profile.stacks.size());
  std::vector<bool> is_frame_seen(profile.frames.frame_count());
  for (const Sample& sample : samples) {
    if (sample.time != 0) details |= Detail::times;
    if (profile.threads[sample.thread].tid >= 0) details |= Detail::thread_ids;
    if (sample.cpu != kNoCpu) details |= Detail::cpus;
    if (sample.labels != 0 || has_common_labels) details |= Detail::labels;
    if (sample.duration != 0) details |= Detail::durations;
    if ((sample.flags & Sample::joined) != 0) details |= Detail::joined_marks;
    for (StackId stack = sample.stack; stack != kEmptyStack && !is_stack_seen[stack];
         stack = profile.stacks.parent(stack)) {
      is_stack_seen[stack] = true;
      const FrameId frame = profile.stacks.frame(stack);
      if (!is_frame_seen[frame]) details |= details_of_frame(profile.frames, frame);
      is_frame_seen[frame] = true;
    }
  }
  return details;
}

}  // namespace

void note_omissions(std::string_view format, bool annotate, std::span<const Sample> samples,
                    Profile& profile) {
  u32 omitted = details_of(samples, profile) & ~details_held_by(format, annotate);
  if ((omitted & Detail::frame_kinds) != 0) omitted &= ~u32{Detail::new_kind_names};
  std::vector<std::string_view> names;
  for (std::size_t bit = 0; bit < std::size(kDetailNames); ++bit)
    if ((omitted >> bit & 1) != 0) names.push_back(kDetailNames[bit]);
  if (!names.empty()) profile.note(fmt::format("The {} export leaves out {}.", format, join_with_and(names)));
}

}  // namespace rootward::exports
