#include "formats/text/script_line.h"

#include <algorithm>
#include <array>

#include "base/text.h"
#include "formats/text/seconds.h"

namespace rootward::text {
namespace {

// Each with the blank before it.
constexpr std::size_t kAddressWidth = 17;
constexpr std::size_t kPeriodWidth = 11;
constexpr std::size_t kThreadIdWidth = 6;

// perf pads the whole seconds of a time to this many.
constexpr std::size_t kSecondsDigits = 5;

constexpr bool is_blank(char c) { return c == ' ' || c == '\t'; }
constexpr bool is_digit(char c) { return c >= '0' && c <= '9'; }
constexpr bool is_hex_digit(char c) { return is_digit(c) || (c >= 'a' && c <= 'f'); }

struct Word {
  std::string_view text;
  std::size_t width = 0;  // With the blanks before it.

  bool is_number() const { return !text.empty() && std::all_of(text.begin(), text.end(), is_digit); }
  bool is_cpu() const { return text.size() > 2 && text[0] == '[' && is_digit(text[1]) && text.back() == ']'; }
  bool is_task() const {
    return !text.empty() && is_digit(text.back()) && std::all_of(text.begin(), text.end(), [](char c) {
      return is_digit(c) || c == '/' || c == '-';
    }) && text.find('-', 1) == (text.ends_with("/-1") ? text.size() - 2 : text.npos);
  }
  bool is_address() const {
    return width >= kAddressWidth && text.size() <= 16 && std::all_of(text.begin(), text.end(), is_hex_digit);
  }
  bool is_padded_time() const { return width - text.size() + text.find('.') > kSecondsDigits; }
  std::optional<u64> as_time() const {
    if (text.size() < 4 || text.back() != ':' || text.find('.') == text.npos) return std::nullopt;
    return parse_seconds(text.substr(0, text.size() - 1));
  }
};

Word next_word(std::string_view& rest) {
  std::size_t start = 0;
  while (start < rest.size() && is_blank(rest[start])) ++start;
  std::size_t end = start;
  while (end < rest.size() && !is_blank(rest[end])) ++end;
  const Word word{rest.substr(start, end - start), end};
  rest.remove_prefix(end);
  return word;
}

// The words before a header's time or event. They are told apart from the right, as the comm may be anything.
class LeadingWords {
 public:
  bool full() const { return count_ == words_.size(); }
  bool empty() const { return count_ == 0; }
  void push(const Word& word) { words_[count_++] = word; }
  Word first() const { return words_[0]; }
  Word last(std::size_t back = 0) const { return back < count_ ? words_[count_ - 1 - back] : Word{}; }

  void assign_to(ScriptHeader& header, bool has_padded_time = false) {
    const std::size_t period_width = count_ == 1 ? kPeriodWidth - 1 : kPeriodWidth;
    if (header.rank != ScriptHeader::with_time && last().is_number() &&
        (last().width >= period_width || last(1).is_cpu()))
      header.period = parse_unsigned(pop());
    if (is_date(last(1).text)) count_ -= 2;
    if (last().text.find_first_not_of("KUHGgMESp") == std::string_view::npos &&
        (last(1).is_cpu() || last(1).is_task()))
      pop();
    if (last().is_cpu()) {
      const std::string_view cpu = pop();
      header.cpu = parse_unsigned(cpu.substr(1, cpu.size() - 2)).value_or(kNoCpu);
    }
    if (count_ > 1 && last().is_number()) note_doubtful_thread_id(header, has_padded_time);
    if (last().is_task()) assign_task(pop(), header);
    if (!empty()) header.comm = {words_[0].text.begin(), last().text.end()};
  }

 private:
  static bool is_date(std::string_view word) {
    return word.size() == 10 && is_digit(word[0]) && word[4] == '-' && word[7] == '-';
  }

  void note_doubtful_thread_id(ScriptHeader& header, bool has_padded_time) const {
    const Word number = last();
    const std::string_view comm(first().text.begin(), number.text.end());
    if (number.width != number.text.size() + 1 || comm.size() >= kLongestComm ||
        comm[comm.size() - number.width] != ' ')
      return;
    header.comm_with_number = comm;
    // perf aligns a comm to the right only where no call chain follows.
    const bool is_aligned = first().width - first().text.size() + comm.size() == kLongestComm;
    header.number_lacks_padding = number.width < kThreadIdWidth && (is_aligned || has_padded_time);
  }

  static void assign_task(std::string_view word, ScriptHeader& header) {
    const auto id = [](std::string_view digits) {
      return static_cast<i32>(parse_unsigned(digits).value_or(-1));
    };
    const std::size_t slash = word.find('/');
    if (slash != word.npos) header.pid = id(word.substr(0, slash));
    header.tid = id(word.substr(slash + 1));
  }

  std::string_view pop() { return words_[--count_].text; }

  std::array<Word, 20> words_;
  std::size_t count_ = 0;
};

void take_period_and_event(std::string_view rest, ScriptHeader& header) {
  header.tail = rest;
  Word word = next_word(rest);
  std::string_view further = rest;
  if (word.is_number() && (!word.is_address() || next_word(further).text.ends_with(':'))) {
    header.period = parse_unsigned(word.text);
    header.tail = rest;
    word = next_word(rest);
  }
  if (!word.text.ends_with(':')) return;
  header.event = word.text.substr(0, word.text.size() - 1);
  header.tail = rest;
}

// Whether a word that looks like a time or an event is only a part of the comm, as in "w: 1.5: z". It is if
// a time follows, and the comm before that time is short enough. Android's are longer, but perf prints a
// time with six decimals or more.
bool is_part_of_comm(const Word& word, const LeadingWords& before, std::string_view rest) {
  constexpr std::size_t kFewestDecimals = 6;
  const auto is_precise = [](const Word& time) {
    return time.text.size() - time.text.find('.') - 2 >= kFewestDecimals;
  };
  const bool is_rough_time = word.as_time() && !is_precise(word);
  const char* start = (before.empty() ? word : before.first()).text.begin();
  if (!is_rough_time && word.text.end() - start > std::ptrdiff_t{kLongestComm}) return false;
  LeadingWords words = before;
  for (Word next = word; !words.full() && !next.text.empty();) {
    words.push(next);
    next = next_word(rest);
    if (!next.as_time()) continue;
    ScriptHeader header;
    header.rank = ScriptHeader::with_time;
    LeadingWords(words).assign_to(header);
    if (header.comm.size() <= kLongestComm || (is_rough_time && is_precise(next))) return true;
  }
  return false;
}

// FROM/TO/PREDICTED/IN_TRANSACTION/ABORTED/CYCLES
bool is_branch_entry(std::string_view word) {
  return std::count(word.begin(), word.end(), '/') >= 4 && word.find("/-/") != word.npos;
}

bool starts_trailer(std::string_view word) {
  return word.starts_with("ABI:") || word == "insn:" || word == "ilen:" || word == "IPC:" ||
         is_branch_entry(word);
}

std::string_view before_trailer(std::string_view line) {
  for (std::string_view rest = line; !rest.empty();) {
    const std::size_t length = line.size() - rest.size();
    if (starts_trailer(next_word(rest).text)) return line.substr(0, length);
  }
  return line;
}

// Where " (MODULE)" starts, at the end of `text`.
std::size_t module_start(std::string_view text) {
  if (!text.ends_with(')')) return text.npos;
  std::size_t depth = 0;
  for (std::size_t at = text.size(); at-- > 0;) {
    depth += text[at] == ')' ? 1 : 0;
    if (text[at] != '(' || --depth > 0) continue;
    if (at == 0 || is_blank(text[at - 1])) return at;
    break;
  }
  // A path's own parentheses need not balance.
  const std::size_t path = text.rfind(" (/");
  return path == text.npos ? path : path + 1;
}

bool remove_suffix(std::string_view& text, std::string_view suffix) {
  if (!text.ends_with(suffix)) return false;
  text.remove_suffix(suffix.size());
  return true;
}

}  // namespace

ScriptHeader parse_script_header(std::string_view line) {
  ScriptHeader header;
  LeadingWords words;
  // Without a time, a word that ends in a colon may be the event, or part of a comm like "sshd: root".
  std::optional<std::pair<LeadingWords, std::string_view>> before_event;
  std::string_view rest = line;
  while (!words.full()) {
    const std::string_view from_here = rest;
    const Word word = next_word(rest);
    if (word.text.empty() || word.is_address()) {
      rest = from_here;
      break;
    }
    if (word.text.ends_with(':') && is_part_of_comm(word, words, rest)) {
      words.push(word);
      continue;
    }
    if (const auto time = word.as_time()) {
      header.rank = ScriptHeader::with_time;
      header.time = *time;
      words.assign_to(header, word.is_padded_time());
      take_period_and_event(rest, header);
      return header;
    }
    if (word.text.size() > 1 && word.text.back() == ':') {
      const bool follows_number = words.last().is_task() || words.last().is_cpu();
      const bool may_be_comm = line.size() - rest.size() <= 16;
      if (!before_event || follows_number || may_be_comm || before_event->first.empty())
        before_event.emplace(words, from_here);
      if (follows_number) break;
    }
    words.push(word);
  }
  if (before_event) {
    header.rank = ScriptHeader::with_event;
    before_event->first.assign_to(header);
    take_period_and_event(before_event->second, header);
  } else {
    words.assign_to(header);
    header.tail = rest;
  }
  return header;
}

std::optional<ScriptFrame> parse_script_frame(std::string_view line) {
  std::string_view digits = next_word(line).text;
  if (digits.starts_with("0x")) digits.remove_prefix(2);
  const auto address = parse_unsigned(digits, 16);
  if (!address) return std::nullopt;
  ScriptFrame frame{.address = *address};
  line = trim(line);
  frame.inlined = remove_suffix(line, "(inlined)");
  line = trim(line);
  if (const std::size_t start = module_start(line); start != line.npos) {
    frame.module = line.substr(start + 1, line.size() - start - 2);
    line = trim(line.substr(0, start));
  }
  if (const std::size_t plus = line.rfind("+0x"); plus != line.npos && plus > 0) {
    if (const auto offset = parse_unsigned(line.substr(plus + 3), 16)) {
      // Some versions of perf print nonsense here for the kernel.
      frame.offset = *offset >> 32 == 0 ? *offset : 0;
      line = line.substr(0, plus);
    }
  }
  frame.symbol = line;
  return frame;
}

std::optional<ScriptSource> parse_script_source(std::string_view line) {
  if (line.size() < 5 || !line.starts_with("  ") || line[2] == ' ') return std::nullopt;
  // After a sample of one line, the fields that follow its frame come here.
  line = before_trailer(line.substr(2));
  if (line.find(": ") != line.npos) return std::nullopt;
  ScriptSource source{.inlined = remove_suffix(line, " (inlined)")};
  if (line.ends_with(')')) line = line.substr(0, line.rfind(" (discriminator"));
  // Without line tables perf prints "MODULE[ADDRESS]".
  if (line.ends_with(']') && line.find(" [") == line.npos) return source;
  const std::size_t colon = line.rfind(':');
  if (colon == line.npos) return std::nullopt;
  if (line.substr(colon) == ":?") return source;
  const auto number = parse_unsigned(line.substr(colon + 1));
  if (!number) return std::nullopt;
  if (!line.starts_with("??:")) source.file = line.substr(0, colon);
  source.line = *number;
  return source;
}

std::string_view frame_in_tail(std::string_view tail) {
  // The data address and weights come before the frame and look much like it; a physical address follows it.
  tail = before_trailer(tail);
  const char* start = nullptr;
  bool follows_module = false;
  for (std::string_view rest = tail; !rest.empty();) {
    const Word word = next_word(rest);
    if (word.is_address() && follows_module && rest.find_first_not_of(" \t\r") == rest.npos)
      return {start, word.text.begin()};
    if (word.is_address()) start = word.text.begin();
    follows_module = start != nullptr && word.text.ends_with(')');
  }
  if (start != nullptr) return {start, tail.end()};
  // Text that has lost its padding.
  tail = trim(tail);
  return tail.ends_with(')') && parse_script_frame(tail) ? tail : std::string_view();
}

bool has_script_trailer(std::string_view tail) { return before_trailer(tail).size() < tail.size(); }

bool is_script_trailer(std::string_view line) {
  return line.starts_with(' ') && starts_trailer(next_word(line).text);
}

}  // namespace rootward::text
