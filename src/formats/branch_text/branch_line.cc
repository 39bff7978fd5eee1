#include "formats/branch_text/branch_line.h"

#include "base/text.h"
#include "formats/text/seconds.h"

namespace rootward::branch_text {
namespace {

// In words: seven fields, and a comm of at most eight.
constexpr int kLongestHeader = 16;

std::optional<i32> parse_task_id(std::string_view word) {
  if (word == "-1") return -1;
  const auto id = parse_unsigned(word);
  return id && *id <= INT32_MAX ? std::optional(static_cast<i32>(*id)) : std::nullopt;
}

std::string_view last_word_of(std::string_view text) { return text.substr(text.find_last_of(" \t") + 1); }

void drop_last_word(std::string_view& text) {
  text = trim(text.substr(0, text.size() - last_word_of(text).size()));
}

std::optional<u64> parse_time_field(std::string_view word) {
  return word.ends_with(':') ? parse_seconds(word.substr(0, word.size() - 1)) : std::nullopt;
}

// A thread may be called "call", so the flags are looked for after the time, if there is one.
std::string_view after_time_field(std::string_view text) {
  std::string_view rest = text;
  for (int words = 0; words < kLongestHeader && !rest.empty(); ++words)
    if (parse_time_field(take_word(rest))) return trim(rest);
  return text;
}

bool take_ids(std::string_view word, Line& line) {
  const std::size_t slash = word.find('/');
  const auto tid = parse_task_id(word.substr(slash + 1));
  const auto pid = slash == word.npos ? std::optional(-1) : parse_task_id(word.substr(0, slash));
  if (!pid || !tid) return false;
  line.pid = *pid;
  line.tid = *tid;
  return true;
}

// "COMM PID/TID [CPU] TIME: PERIOD EVENT:", where any may be missing. A comm may hold blanks.
void parse_header(std::string_view text, Line& line) {
  if (text.ends_with(':') && !parse_time_field(last_word_of(text))) drop_last_word(text);
  if (parse_unsigned(last_word_of(text))) {
    std::string_view before = text;
    drop_last_word(before);
    const std::string_view word = last_word_of(before);
    if (Line scratch; word.ends_with(':') || word.ends_with(']') || take_ids(word, scratch)) text = before;
  }
  if (const auto time = parse_time_field(last_word_of(text))) {
    line.time = *time;
    drop_last_word(text);
  }
  if (const std::string_view word = last_word_of(text); word.starts_with('[') && word.ends_with(']')) {
    line.cpu = static_cast<u32>(parse_unsigned(word.substr(1, word.size() - 2)).value_or(kNoCpu));
    drop_last_word(text);
  }
  if (take_ids(last_word_of(text), line)) drop_last_word(text);
  line.comm = text;
}

bool take_prefix(std::string_view& text, std::string_view words) {
  if (!text.starts_with(words) || text.size() == words.size() || text[words.size()] != ' ') return false;
  text = trim(text.substr(words.size()));
  return true;
}

bool take_kind(std::string_view& text, Line& line) {
  static constexpr std::pair<std::string_view, Line::Kind> kNames[] = {
      {"jcc", Line::jump},          {"jmp", Line::jump},
      {"call", Line::call},         {"return", Line::ret},
      {"async", Line::jump},        {"syscall", Line::enter_kernel},
      {"int", Line::enter_kernel},  {"hw int", Line::enter_kernel},
      {"iret", Line::leave_kernel}, {"sysret", Line::leave_kernel},
      {"vmentry", Line::jump},      {"vmexit", Line::jump},
      {"tx abrt", Line::abort},
  };
  for (const auto& [name, kind] : kNames) {
    if (!take_prefix(text, name)) continue;
    line.kind = kind;
    return true;
  }
  return false;
}

// "tr end  syscall  (x)  ADDRESS ...". The callindent field may stand before the address.
bool parse_flags(std::string_view text, Line& line) {
  line.trace_begins = take_prefix(text, "tr strt");
  line.trace_ends = take_prefix(text, "tr end");
  if (!take_kind(text, line) && !line.trace_begins && !line.trace_ends) return false;
  line.in_transaction = text.starts_with("(x");
  for (std::string_view rest = text; !rest.empty(); text = rest = trim(rest)) {
    const std::string_view word = take_word(rest);
    if (word.ends_with(':')) return false;
    if (!parse_unsigned(word, 16)) continue;
    line.from = text;
    return true;
  }
  return false;
}

// " instruction trace error type 1 time 47170.086912826 cpu -1 pid 29 tid 29 ip 0x7f30 code 7: Overflow
// packet"
Line parse_error(std::string_view text) {
  Line line{.kind = Line::error};
  for (std::string_view key; key != "code" && !text.empty();) {
    const std::string_view word = take_word(text);
    if (key == "time") line.time = parse_seconds(word).value_or(0);
    if (key == "cpu") line.cpu = static_cast<u32>(parse_task_id(word).value_or(-1));
    if (key == "pid") line.pid = parse_task_id(word).value_or(-1);
    if (key == "tid") line.tid = parse_task_id(word).value_or(-1);
    key = word;
  }
  return line;
}

}  // namespace

std::optional<Line> parse_line(std::string_view text) {
  text = trim(text);
  const std::size_t arrow = text.find(" => ");
  if (arrow == text.npos) {
    // Skipping an error that was coloured or pasted would make the stacks after the gap look whole.
    const bool is_error = !text.starts_with('#') && text.find("error", text.find("trace")) != text.npos;
    return is_error ? std::optional(parse_error(text)) : std::nullopt;
  }
  const std::string_view left = trim(text.substr(0, arrow));
  std::string_view rest = after_time_field(left);
  for (int words = 0; words < kLongestHeader && !rest.empty(); ++words) {
    if (Line line; parse_flags(rest, line)) {
      parse_header(trim(left.substr(0, left.size() - rest.size())), line);
      line.to = trim(text.substr(arrow + 4));
      return line;
    }
    take_word(rest);
    rest = trim(rest);
  }
  return std::nullopt;
}

Location parse_location(std::string_view text) {
  Location location;
  location.address = parse_unsigned(take_word(text), 16).value_or(0);
  for (const std::string_view field : {" IPC: ", " ilen: ", " insn: "})
    text = text.substr(0, text.find(field));
  text = trim(text);
  if (text.ends_with(')')) {
    const std::size_t open = text.rfind('(', text.size() - (text.ends_with(" (deleted))") ? 11 : 1));
    if (open != text.npos && (open == 0 || text[open - 1] == ' ')) {
      location.module = text.substr(open + 1, text.size() - open - 2);
      text = trim(text.substr(0, open));
    }
  }
  if (const std::size_t plus = text.rfind("+0x"); plus != text.npos) {
    location.offset = parse_unsigned(text.substr(plus + 3), 16);
    if (location.offset) text = text.substr(0, plus);
  }
  if (text != "[unknown]") location.symbol = text;
  if (location.module == "[unknown]") location.module = {};
  return location;
}

}  // namespace rootward::branch_text
