#include "formats/text/script_stacks.h"

#include <algorithm>

#include "binary/demangle.h"
#include "formats/foreign_frames.h"
#include "os/file.h"

namespace rootward::text {
namespace {

// The default of both the kernel's limit and perf script's.
constexpr std::size_t kPerfMaxStack = 127;

std::string function_named(const ScriptFrame& frame) {
  const std::string_view module = frame.module == "[unknown]" ? "" : frame.module;
  std::string_view name = frame.symbol;
  if (name.empty()) return name_by_address(module, frame.address);
  // Where its functions start is unknown, so all of a module's nameless code is one.
  if (name == "[unknown]" && !module.empty())
    return module.starts_with('[') ? std::string(module) : "[" + std::string(base_name(module)) + "]";
  if (is_managed(kind_of_code(module, frame.address))) return std::string(name);
  const std::size_t at = name.find('@');
  if (at != name.npos && at > 0 && at + 1 < name.size() &&
      (name[at + 1] == '@' || (name[at + 1] >= 'A' && name[at + 1] <= 'Z')))
    name = name.substr(0, at);
  return demangle(name.substr(0, name.find(" [clone .")));
}

// perf-map-agent writes a method and those inlined into it as "A::f->B::g".
void split_inlined_methods(std::vector<FrameDescription::Line>& lines) {
  const std::string whole = lines.back().function;
  if (whole.find_first_of(" (") != whole.npos) return;
  std::size_t start = 0;
  for (std::size_t arrow = 0; (arrow = whole.find("->", start)) != whole.npos; start = arrow + 2) {
    if (whole.find("::", start) > arrow || whole.find("::", arrow) == whole.npos) break;
    lines.back().function = whole.substr(start, arrow - start);
    limits::check_inlined(lines.size());
    lines.emplace_back();
  }
  lines.back().function = whole.substr(start);
}

}  // namespace

inline void ScriptStacks::add_line(u32 id) {
  if (chain_.size() == limits::kDeepestStack) limits::check_depth(chain_.size() + 1);
  const Line& line = lines_[id];
  Entry& entry = chain_.emplace_back();
  entry.frame_line = id;
  entry.frame = line.inlined ? kNone : line.frame;
  entry.inlined = line.inlined;
}

bool ScriptStacks::add_frame(std::string_view line) {
  u32 id = chain_.empty() ? kNone : lines_[chain_.back().frame_line].next;
  if (id == kNone || lines_[id].text != line) {
    id = number_of(line);
    if (!lines_[id].is_frame) return false;
    if (!chain_.empty()) lines_[chain_.back().frame_line].next = id;
  }
  add_line(id);
  return true;
}

void ScriptStacks::add_expected_frames(LineReader& lines) {
  for (u32 id = lines_[chain_.back().frame_line].next; id != kNone; id = lines_[id].next) {
    // Without a tab, only the reader can tell a frame from a header.
    const std::string_view text = lines_[id].text;
    if (!text.starts_with('\t') || !lines.skip(text)) return;
    add_line(id);
  }
}

u32 ScriptStacks::number_of(std::string_view line) {
  const auto [id, is_new] = frame_texts_.insert(line);
  if (!is_new) return id;
  const auto frame = parse_script_frame(line);
  lines_.push_back({.text = frame_texts_[id],
                    .address = frame ? frame->address : 0,
                    .is_frame = frame.has_value(),
                    .inlined = frame && frame->inlined});
  has_modules_ = has_modules_ || (frame && !frame->module.empty());
  return id;
}

bool ScriptStacks::add_source(std::string_view line) {
  const auto source = parse_script_source(line);
  if (!source || chain_.empty()) return false;
  chain_.back().source_line = source_texts_.insert(line).first;
  chain_.back().inlined = chain_.back().inlined || source->inlined;
  return true;
}

bool ScriptStacks::is_cut_short(std::string_view line) const {
  const auto frame = parse_script_frame(line);
  return has_modules_ && (!frame || (frame->module.empty() && !frame->inlined));
}

void ScriptStacks::finish(Sample& sample) {
  frames_.clear();
  for (std::size_t first = 0, last = 0; first < chain_.size(); first = ++last) {
    if (const Entry& entry = chain_[first]; entry.frame != kNone && entry.source_line == kNone) [[likely]] {
      frames_.push_back(entry.frame);
      continue;
    }
    // perf calls a function inlined whenever DWARF and the symbol table name it differently,
    // so only the address tells that the next line is the same frame.
    while (chain_[last].inlined && last + 1 < chain_.size() &&
           lines_[chain_[last + 1].frame_line].address == lines_[chain_[first].frame_line].address &&
           chain_[last + 1].frame_line != chain_[first].frame_line)
      ++last;
    frames_.push_back(frame_for(std::span(chain_).subspan(first, last + 1 - first)));
  }
  chain_.clear();
  sample.end = StackEnd::unverified;
  if (!frames_.empty()) {
    const auto [end, is_marker] = ends_[frames_.back()];
    sample.end = end == StackEnd::unverified && frames_.size() == kPerfMaxStack ? StackEnd::max_stack : end;
    if (is_marker) frames_.pop_back();
  }
  sample.stack = interners_[sample.thread % interners_.size()].intern(profile_.stacks, frames_);
  expansion_.check();
}

FrameId& ScriptStacks::known_frame(std::span<const Entry> innermost_first) {
  if (innermost_first.size() == 1 && innermost_first[0].source_line == kNone)
    return lines_[innermost_first[0].frame_line].frame;
  limits::check_inlined(innermost_first.size() - 1);
  StackId run = kEmptyStack;
  for (const Entry& entry : innermost_first) {
    run = runs_.intern(run, entry.frame_line);
    if (entry.source_line != kNone) run = runs_.intern(run, ~entry.source_line);
  }
  constexpr u64 kBytesOfRun = 32;
  expansion_.keep(kBytesOfRun * (runs_.size() - frame_of_run_.size()));
  frame_of_run_.resize(runs_.size(), kNone);
  return frame_of_run_[run];
}

FrameId ScriptStacks::frame_for(std::span<const Entry> innermost_first) {
  FrameId& frame = known_frame(innermost_first);
  if (frame != kNone) return frame;
  const FrameDescription description = describe(innermost_first);
  const std::string& name = description.lines.front().function;
  const auto marked = end_marked_by(name);
  frame = function_files_.add_frame(description);
  expansion_.check();
  ends_.resize(profile_.frames.frame_count());
  ends_.back() = {marked.value_or(end_at_function(name)), marked.has_value()};
  return frame;
}

FrameDescription ScriptStacks::describe(std::span<const Entry> innermost_first) const {
  const ScriptFrame real = *parse_script_frame(frame_texts_[innermost_first.back().frame_line]);
  FrameDescription description{
      .kind = kind_of_code(real.module, real.address),
      .module_path = std::string(real.module == "[unknown]" ? "" : module_without_kind(real.module)),
      .address = real.address,
      .offset = real.offset};
  u64 size = 0;
  for (std::size_t i = innermost_first.size(); i-- > 0;) {
    const Entry& entry = innermost_first[i];
    const ScriptSource source =
        entry.source_line == kNone ? ScriptSource{} : *parse_script_source(source_texts_[entry.source_line]);
    const bool is_real = i + 1 == innermost_first.size();
    description.lines.push_back(
        {function_named(is_real ? real : *parse_script_frame(frame_texts_[entry.frame_line])),
         std::string(source.file), source.line});
    size += description.lines.back().function.size() + source.file.size();
    limits::check_names(size);
    if (description.kind == FrameKind::jit) split_inlined_methods(description.lines);
  }
  return description;
}

}  // namespace rootward::text
