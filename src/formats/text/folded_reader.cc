#include "formats/text/folded_reader.h"

#include <algorithm>
#include <charconv>
#include <cmath>

#include "formats/foreign_frames.h"
#include "formats/text/skipped_lines.h"
#include "formats/text/text_index.h"
#include "os/line_reader.h"

namespace rootward::text {
namespace {

// How much of the input decides its dialect.
constexpr std::size_t kFoldedPreview = 4 << 20;

struct FoldedLine {
  std::string_view stack;
  double weight = 0;
  bool bracketed = false;  // "[N]", as JFR tools write it.
};

std::optional<FoldedLine> split_weight(std::string_view line) {
  line = trim(line);
  const std::size_t blank = line.find_last_of(" \t");
  if (blank == line.npos) return std::nullopt;
  std::string_view number = line.substr(blank + 1);
  FoldedLine parsed{trim(line.substr(0, blank)), 0, number.starts_with('[') && number.ends_with(']')};
  if (parsed.bracketed) number = number.substr(1, number.size() - 2);
  const auto [end, error] = std::from_chars(number.begin(), number.end(), parsed.weight);
  if (error != std::errc{} || end != number.end() || !(std::abs(parsed.weight) < 9e18)) return std::nullopt;
  return parsed;
}

bool is_blank_or_comment(std::string_view line) {
  return trim(line).empty() || (line.starts_with('#') && line.find(';') == line.npos) ||
         line.starts_with("# ");
}

// The frame before the first semicolon.
std::string_view first_frame(std::string_view stack) { return stack.substr(0, stack.find(';')); }

std::string_view after(std::string_view stack, std::string_view first) {
  return stack.substr(std::min(first.size() + 1, stack.size()));
}

// The letter in a suffix such as "_[k]", or 0.
char annotation_in(std::string_view name) {
  if (name.size() < 5 || name.back() != ']' || name.substr(name.size() - 4, 2) != "_[") return 0;
  const char letter = name[name.size() - 2];
  return std::string_view("kji01").find(letter) != std::string_view::npos ? letter : '\0';
}

std::string_view without_annotation(std::string_view name) {
  return annotation_in(name) != 0 ? name.substr(0, name.size() - 4) : name;
}

struct FoldedDialect {
  u64 stacks = 0;
  u64 other_lines = 0;
  bool has_semicolons = false;
  bool two_weights = true;  // Before and after, as difffolded.pl writes them.
  bool has_comms = false;
};

FoldedDialect survey(std::string_view start) {
  FoldedDialect dialect;
  bool starts_at_root = false;
  while (!start.empty()) {
    const bool is_cut = start.find('\n') == start.npos;
    const std::string_view line = take_line(start);
    if (is_blank_or_comment(line)) continue;
    const auto parsed = split_weight(line);
    if (is_cut && dialect.stacks > 0) break;
    ++(parsed ? dialect.stacks : dialect.other_lines);
    if (!parsed) continue;
    dialect.two_weights = dialect.two_weights && split_weight(parsed->stack);
    const std::string_view first = first_frame(parsed->stack);
    const std::string_view second = without_annotation(first_frame(after(parsed->stack, first)));
    const auto is_outermost = [](std::string_view name) {
      return end_at_function(name) != StackEnd::unverified || end_marked_by(name);
    };
    dialect.has_semicolons = dialect.has_semicolons || !second.empty();
    dialect.has_comms = dialect.has_comms || is_outermost(second);
    starts_at_root = starts_at_root || is_outermost(without_annotation(first));
  }
  dialect.has_comms = dialect.has_comms && !starts_at_root;
  dialect.two_weights = dialect.two_weights && dialect.stacks > 1;
  return dialect;
}

class FoldedReader {
 public:
  FoldedReader(const FoldedDialect& dialect, const InputStream& input, Profile& profile, SampleSink& sink)
      : dialect_(dialect), profile_(profile), sink_(sink), expansion_(&input, &profile) {
    profile.intern_event({dialect.two_weights ? "after" : "samples"});
    if (!dialect.two_weights) return;
    profile.intern_event({"before"});
    profile.note("Each line has two weights, which are the events 'before' and 'after'.");
  }

  bool read_line(std::string_view line) {
    const auto last = split_weight(line);
    const auto first = last && dialect_.two_weights ? split_weight(last->stack) : last;
    if (!first) return false;
    const Sample sample = read_stack(first->stack, last->bracketed);
    expansion_.check();
    emit(sample, 0, last->weight);
    if (dialect_.two_weights) emit(sample, 1, first->weight);
    return true;
  }

 private:
  void emit(Sample sample, EventId event, double weight) {
    sample.event = event;
    sample.count = weight;
    sample.value = std::llround(weight);
    if (weight != 0) sink_.add(sample);
  }

  Sample read_stack(std::string_view stack, bool has_lines) {
    std::string_view comm = first_frame(stack);
    if (dialect_.has_comms || end_marked_by(first_frame(after(stack, comm))))
      stack = after(stack, comm);
    else
      comm = {};
    const std::string_view outermost = first_frame(stack);
    const std::optional<StackEnd> marked = end_marked_by(outermost);
    if (marked) stack = after(stack, outermost);
    frames_.clear();
    while (!stack.empty()) {
      const std::string_view group = physical_frame(stack);
      stack = after(stack, group);
      if (!group.empty()) frames_.push_back(frame_for(group, has_lines));
      if (frames_.size() > limits::kDeepestStack) limits::check_depth(frames_.size());
    }
    std::reverse(frames_.begin(), frames_.end());
    return {.stack = interner_.intern(profile_.stacks, frames_),
            .thread = profile_.threads.intern(-1, -1, comm),
            .end = marked.value_or(end_at_function(without_annotation(outermost))),
            .flags = Sample::summed};
  }

  // The first frame of `stack`, with those inlined into it.
  static std::string_view physical_frame(std::string_view stack) {
    std::string_view group = first_frame(stack);
    for (std::string_view next; annotation_in(next = first_frame(after(stack, group))) == 'i';)
      group = stack.substr(0, group.size() + 1 + next.size());
    return group;
  }

  // The profile's frames are all made here, so their ids are the index's numbers.
  FrameId frame_for(std::string_view group, bool has_lines) {
    if (group.size() > limits::kLongestLine) limits::check_names(group.size());
    const auto [frame, is_new] = index_.insert(group);
    if (!is_new) return frame;
    expansion_.check();
    limits::check_inlined(std::count(group.begin(), group.end(), ';'));
    FrameDescription description;
    if (const char letter = annotation_in(first_frame(group)); letter != 0)
      description.kind = letter == 'k' ? FrameKind::kernel : FrameKind::jit;
    for (const std::string_view annotated : split(group, ';')) {
      const std::string_view name = without_annotation(annotated);
      const std::size_t colon = has_lines ? name.rfind(':') : name.npos;
      const auto line =
          colon != name.npos && colon > 0 ? parse_unsigned(name.substr(colon + 1)) : std::nullopt;
      description.lines.push_back(
          {std::string(line ? name.substr(0, colon) : name), "", static_cast<u32>(line.value_or(0))});
    }
    return profile_.frames.add_frame(description);
  }

  FoldedDialect dialect_;
  Profile& profile_;
  SampleSink& sink_;
  Expansion expansion_;
  TextIndex index_{expansion_};
  StackInterner interner_;
  std::vector<FrameId> frames_;
};

}  // namespace
}  // namespace rootward::text

namespace rootward {

bool is_folded(std::string_view start) {
  const text::FoldedDialect dialect = text::survey(start);
  if (dialect.has_semicolons) return dialect.stacks >= dialect.other_lines || dialect.other_lines <= 3;
  // One deep stack may be longer than `start`.
  if (dialect.stacks == 0)
    return start.size() > 60'000 && start.find('\n') == start.npos && !start.starts_with('{') &&
           std::count(start.begin(), start.end(), ';') > 10;
  return dialect.other_lines == 0;
}

Result<> read_folded(InputStream& input, Profile& profile, SampleSink& sink) {
  profile.properties["format"] = "folded stacks";
  text::FoldedReader reader(text::survey(as_text(input.peek(text::kFoldedPreview))), input, profile, sink);
  text::SkippedLines skipped;
  LineReader lines(input, limits::kLongestFoldedLine);
  for (std::string_view line; lines.next(line);) {
    const bool is_cut = !lines.terminated() && input.failure();
    if (!text::is_blank_or_comment(line) && (is_cut || !reader.read_line(line)))
      skipped.add(lines.number(), line);
  }
  skipped.report(profile, "a stack followed by its weight");
  return {};
}

}  // namespace rootward
