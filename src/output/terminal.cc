#include "output/terminal.h"

#include <sys/ioctl.h>
#include <unistd.h>
#include <uniwidth.h>

#include <algorithm>
#include <bit>
#include <cstdlib>

#include "base/text.h"

namespace rootward {
namespace {

std::string_view environment_text(const char* name) {
  const char* value = std::getenv(name);
  return value != nullptr ? value : "";
}

bool locale_is_utf8() {
  for (const char* name : {"LC_ALL", "LC_CTYPE", "LANG"})
    if (const std::string_view value = environment_text(name); !value.empty())
      return value.find("UTF-8") != value.npos || value.find("utf8") != value.npos;
  return false;
}

std::string_view ellipsis(bool unicode) { return unicode ? "…" : ".."; }

// Removes the first character of `text`, and gives its width.
std::size_t take_character(std::string_view& text) {
  const u8 lead = text.front();
  const std::size_t length = std::min<std::size_t>(std::max(std::countl_one(lead), 1), text.size());
  u32 code = lead & (0xff >> (length + 1));
  for (std::size_t i = 1; i < length; ++i) code = code << 6 | (text[i] & 0x3f);
  text.remove_prefix(length);
  if (length == 1) return 1;
  // wcwidth() would need the files of a locale.
  const int width = ::uc_width(code, "UTF-8");
  return width < 0 ? 1 : width;
}

// Replaces what stands between each outermost pair of brackets with `gap`.
std::string without_contents(const std::string& name, char open, char close, std::string_view gap) {
  std::string out;
  std::size_t depth = 0;
  std::size_t start = 0;
  for (std::size_t i = 0; i < name.size(); ++i) {
    if (depth == 0) out += name[i];
    if (name[i] == open && depth++ == 0) start = i + 1;
    if (name[i] != close || depth == 0 || name[i - 1] == '-' || --depth > 0) continue;
    // Go's (*T).Method and Rust's <T as Trait>::method say there what they are.
    const bool is_subject = start == 1 || name[start - 2] == '.';
    out += i - start > 3 && !is_subject ? gap : std::string_view(name).substr(start, i - start);
    out += close;
  }
  return depth == 0 ? out : name;
}

}  // namespace

Terminal Terminal::of(const OutputFile& out) {
  Terminal terminal;
  winsize size{};
  if (out.is_terminal()) {
    terminal.width = ::ioctl(STDOUT_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_col > 0 ? size.ws_col : 80;
    terminal.colour = environment_text("NO_COLOR").empty() && environment_text("TERM") != "dumb";
  }
  if (size.ws_col == 0) terminal.width = parse_unsigned(environment_text("COLUMNS")).value_or(terminal.width);
  terminal.unicode = out.is_terminal() && locale_is_utf8();
  return terminal;
}

std::string Terminal::paint(std::string_view text, Ink ink) const {
  constexpr std::string_view kCodes[] = {"", "1", "2", "31", "32", "33", "36"};
  if (!colour || ink == Ink::plain || text.empty()) return std::string(text);
  return "\033[" + std::string(kCodes[static_cast<u8>(ink)]) + "m" + std::string(text) + "\033[0m";
}

std::string Terminal::wrap(std::string_view text, std::size_t indent) const {
  if (width == 0 || display_width(text) <= width) return std::string(text) + "\n";
  std::string out;
  std::size_t used = 0;
  for (const std::string_view whole_word : split(text, ' ')) {
    const std::string word = shorten(std::string(whole_word), width - std::min(indent, width - 1), unicode);
    if (used > 0 && used + 1 + display_width(word) > width) {
      out += "\n" + std::string(indent, ' ');
      used = indent;
    } else if (used > 0) {
      out += ' ';
      ++used;
    }
    out += word;
    used += display_width(word);
  }
  return out + "\n";
}

std::size_t display_width(std::string_view text) {
  // Nearly every name is ASCII, which is told eight bytes at a time.
  constexpr u64 kHighBits = 0x8080808080808080;
  std::size_t width = 0;
  while (text.size() - width >= sizeof(u64) && (load<u64>(text.data() + width) & kHighBits) == 0)
    width += sizeof(u64);
  while (width < text.size() && static_cast<u8>(text[width]) < 0x80) ++width;
  text.remove_prefix(width);
  while (!text.empty()) width += take_character(text);
  return width;
}

std::string cut_to(std::string text, std::size_t width, bool unicode) {
  if (display_width(text) <= width) return text;
  const std::string_view gap = ellipsis(unicode);
  if (width < display_width(gap)) return std::string(width, '.');
  std::string_view rest = text;
  std::size_t kept = 0;
  for (std::size_t cells = display_width(gap); (cells += take_character(rest)) <= width;)
    kept = text.size() - rest.size();
  return text.substr(0, kept) + std::string(gap);
}

std::string shorten(std::string name, std::size_t width, bool unicode) {
  const std::string_view gap = ellipsis(unicode);
  if (display_width(name) > width) name = without_contents(name, '(', ')', gap);
  if (display_width(name) > width) name = without_contents(name, '<', '>', gap);
  std::size_t left = display_width(name);
  if (left <= width) return name;
  // A qualified name's end says the most.
  const std::string head = cut_to(name, std::min(width, width / 3 + 2), unicode);
  std::string_view rest = name;
  while (left > width - display_width(head)) left -= take_character(rest);
  return head + std::string(rest);
}

}  // namespace rootward
