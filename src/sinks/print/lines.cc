#include <fmt/core.h>

#include <unordered_set>

#include "base/text.h"
#include "collectors/trace/constants.h"
#include "os/clock.h"
#include "output/terminal.h"
#include "sinks/print/hit_printers.h"

namespace rootward::trace {
namespace {

constexpr std::string_view kFrameIndent = "                            ";

// On a terminal, a call that lasts this long is shown before it returns.
constexpr u64 kPatienceWithACall = 200'000'000;

constexpr std::size_t kUsualLine = 256;

// A format string, which is parsed each time, would make these two a fifth of a hit's cost.
std::string milliseconds(u64 span) {
  std::string fraction = std::to_string(1000 + span / 1000 % 1000);
  fraction.front() = '.';
  return std::to_string(span / 1'000'000) + fraction;
}

void append_aligned(std::string_view cell, std::size_t width, std::string& line) {
  line.append(width - std::min(width, cell.size()), ' ').append(cell).append(" ");
}

std::string quoted_text(std::string_view text) {
  constexpr std::string_view kSpecial = "\"\\\n\t\r";
  constexpr std::string_view kLetters = "\"\\ntr";
  std::string escaped;
  for (const char letter : text) {
    const std::size_t index = kSpecial.find(letter);
    if (index != kSpecial.npos) escaped += '\\';
    escaped += index != kSpecial.npos ? kLetters[index] : letter;
  }
  return '"' + printable(escaped) + '"';
}

std::string field_text(const Field& field) {
  if (field.type == Field::text) return quoted_text(field.content) + (field.is_cut ? "..." : "");
  if (field.type != Field::texts && field.type != Field::numbers) return field.content;
  std::string list;
  for (const std::string& item : field.items)
    list.append(list.empty() ? "" : ", ").append(field.type == Field::texts ? quoted_text(item) : item);
  return "[" + list + (!field.is_cut ? "" : list.empty() ? "..." : ", ...") + "]";
}

// The function that was inlined last comes first, as a callee does.
std::string frame_lines(const FrameTable& frames, FrameId id) {
  const Frame& frame = frames.frame(id);
  const auto lines = frames.lines(id);
  std::string text;
  for (std::size_t i = lines.size(); i-- > 0;) {
    const FrameKind kind = frames.function(lines[i].function).kind;
    const std::string_view module = frames.module_path(lines[i].function);
    std::string name(frames.function_name(lines[i].function));
    if (const std::string unnamed = fmt::format("{}+0x", base_name(module)); name.starts_with(unnamed))
      name = fmt::format("{}{:x}", unnamed, frame.address);
    else if (i == 0 && !is_managed(kind))
      name += fmt::format("+{:#x}", frame.offset);
    if (i > 0 || !is_managed(kind))
      name += fmt::format(" ({})", i > 0 ? "inlined" : module.empty() ? "unknown" : module);
    if (lines[i].line != 0)
      name += fmt::format(" {}:{}", base_name(frames.string(lines[i].file)), lines[i].line);
    text.append(kFrameIndent).append(printable(name)).append("\n");
  }
  return text;
}

class LinePrinter final : public HitPrinter {
 public:
  LinePrinter(NamedSamples& names, OutputFile& out)
      : names_(names),
        profile_(names.profile()),
        out_(out),
        terminal_(Terminal::of(out)),
        is_live_(out.is_terminal()) {}

  void on_entry(const Hit& call) override {
    show_begun();
    newest_ = &call;
  }

  void on_hit(const Hit& hit) override {
    if (newest_ == &hit) newest_ = nullptr;
    show_begun();
    const bool was_begun = begun_.erase(&hit) != 0;
    const bool is_continued = hit.event->is_call() && (was_begun || hit.sample.time < last_time_ ||
                                                       (hit.sample.flags & Sample::start_unseen) != 0);
    std::string line = heading(hit, is_continued ? hit.end_time : hit.sample.time, hit.duration());
    if (is_continued) line += "... [continued] ";
    out_.write(line.append(call_text(hit)).append(result_text(hit)).append("\n"));
    if (!was_begun) show_stack(hit);
  }

  void on_pause() override {
    if (is_live_ && newest_ != nullptr && monotonic_now() > newest_->sample.time + kPatienceWithACall)
      show_begun();
  }

 private:
  void show_begun() {
    if (newest_ == nullptr) return;
    const Hit& call = *std::exchange(newest_, nullptr);
    begun_.insert(&call);
    out_.write(heading(call, call.sample.time, std::nullopt) + call_text(call) + " ...\n");
    show_stack(call);
  }

  std::string heading(const Hit& hit, u64 time, std::optional<u64> duration) {
    if (first_time_ == 0) first_time_ = time;
    last_time_ = std::max(last_time_, time);
    const Thread& thread = names_.thread_of(hit.sample);
    std::string text;
    text.reserve(kUsualLine);
    append_aligned(milliseconds(std::max(time, first_time_) - first_time_), 10, text);
    append_aligned(duration ? "(" + milliseconds(*duration) + " ms)" : "", 14, text);
    text.append(printable(thread.comm)).append("/").append(std::to_string(thread.tid)).append(" ");
    return text;
  }

  std::string call_text(const Hit& hit) const {
    std::string text = terminal_.paint(printable(hit.event->name), Ink::bold) + "(";
    for (const char* separator = ""; const Field& field : hit.fields())
      text.append(std::exchange(separator, ", ")).append(field.name).append(": ").append(field_text(field));
    return text + ")";
  }

  std::string result_text(const Hit& hit) const {
    if (!hit.event->is_call()) return "";
    const std::optional<Field> result = hit.result_field();
    if (!result) return hit.result ? "" : " = ?";
    // What a program's own function means by a negative number is not known.
    if (hit.error() == 0 || hit.event->origin == Origin::uprobe) return " = " + result->content;
    return " = " + terminal_.paint(fmt::format("{} {} ({})", result->content, errno_name(hit.error()),
                                               errno_text(hit.error())),
                                   Ink::red);
  }

  void show_stack(const Hit& hit) {
    if (!hit.event->shows_stack) return;
    const StackId leaf = names_.copy(hit.sample).stack;
    frame_texts_.resize(profile_.frames.frame_count());
    for (StackId stack = leaf; stack != kEmptyStack; stack = profile_.stacks.parent(stack)) {
      std::string& text = frame_texts_[profile_.stacks.frame(stack)];
      if (text.empty()) text = frame_lines(profile_.frames, profile_.stacks.frame(stack));
      out_.write(text);
    }
    if (is_truncated(hit.sample.end))
      out_.write(
          fmt::format("{}{}\n", kFrameIndent, terminal_.paint(truncation_marker(hit.sample.end), Ink::red)));
  }

  NamedSamples& names_;
  const Profile& profile_;
  OutputFile& out_;
  const Terminal terminal_;
  const bool is_live_;
  const Hit* newest_ = nullptr;  // A call that gets one line if nothing comes before its end.
  std::unordered_set<const Hit*> begun_;
  std::vector<std::string> frame_texts_;
  u64 first_time_ = 0;
  u64 last_time_ = 0;
};

}  // namespace

std::unique_ptr<HitPrinter> make_line_printer(NamedSamples& names, OutputFile& out) {
  return std::make_unique<LinePrinter>(names, out);
}

}  // namespace rootward::trace
