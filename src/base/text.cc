#include "base/text.h"

#include <fmt/core.h>

#include <algorithm>
#include <charconv>
#include <initializer_list>

namespace rootward {
namespace {

constexpr std::string_view kBlanks = " \t\r\n";

struct UnitScale {
  std::string_view suffix;
  double scale;
};

std::optional<u64> parse_with_unit(std::string_view text, std::initializer_list<UnitScale> units) {
  double number = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  if (error != std::errc{} || !(number >= 0)) return std::nullopt;
  for (const UnitScale& unit : units)
    if (text.substr(end - text.data()) == unit.suffix && number * unit.scale < 9e18)
      return static_cast<u64>(number * unit.scale);
  return std::nullopt;
}

// The length of the well-formed UTF-8 sequence that starts `text`, or 0.
std::size_t utf8_length(std::string_view text) {
  const auto byte = [&](std::size_t i) { return i < text.size() ? static_cast<u8>(text[i]) : 0; };
  const int lead = byte(0);
  if (lead < 0x80) return 1;
  if (lead < 0xc2 || lead > 0xf4) return 0;
  const std::size_t length = lead < 0xe0 ? 2 : lead < 0xf0 ? 3 : 4;
  // The second byte's range rules out overlong forms, surrogates and values past U+10FFFF.
  const int low = lead == 0xe0 ? 0xa0 : lead == 0xf0 ? 0x90 : 0x80;
  const int high = lead == 0xed ? 0x9f : lead == 0xf4 ? 0x8f : 0xbf;
  if (byte(1) < low || byte(1) > high) return 0;
  for (std::size_t i = 2; i < length; ++i)
    if ((byte(i) & 0xc0) != 0x80) return 0;
  return length;
}

bool is_plain_ascii(std::string_view text) {
  return std::all_of(text.begin(), text.end(), [](u8 c) { return c >= 0x20 && c < 0x7f; });
}

}  // namespace

std::optional<u64> parse_unsigned(std::string_view text, int base) {
  u64 value = 0;
  const char* last = text.data() + text.size();
  const auto [end, error] = std::from_chars(text.data(), last, value, base);
  if (error != std::errc{} || end != last) return std::nullopt;
  return value;
}

std::optional<u64> parse_duration(std::string_view text) {
  return parse_with_unit(
      text, {{"", 1e9}, {"ns", 1}, {"us", 1e3}, {"ms", 1e6}, {"s", 1e9}, {"m", 6e10}, {"h", 3.6e12}});
}

std::optional<u64> parse_size(std::string_view text) {
  if (text.ends_with("iB")) text.remove_suffix(2);
  if (text.ends_with('B')) text.remove_suffix(1);
  return parse_with_unit(text, {{"", 1}, {"K", 0x1p10}, {"k", 0x1p10}, {"M", 0x1p20}, {"G", 0x1p30}});
}

std::string_view trim(std::string_view text) {
  text.remove_prefix(std::min(text.find_first_not_of(kBlanks), text.size()));
  return text.substr(0, text.find_last_not_of(kBlanks) + 1);
}

std::vector<std::string_view> split(std::string_view text, char separator) {
  std::vector<std::string_view> pieces;
  while (!text.empty()) {
    const std::size_t end = std::min(text.find(separator), text.size());
    if (end > 0) pieces.push_back(text.substr(0, end));
    text.remove_prefix(std::min(end + 1, text.size()));
  }
  return pieces;
}

std::string_view take_word(std::string_view& text) {
  // find_first_of would call memchr for each character.
  const auto is_blank = [](char c) { return c <= ' ' && kBlanks.find(c) != std::string_view::npos; };
  const auto start = std::ranges::find_if_not(text, is_blank);
  const std::string_view word(start, std::find_if(start, text.end(), is_blank));
  text = {word.end(), text.end()};
  return word;
}

std::string join_with_and(const std::vector<std::string_view>& items) {
  std::string text;
  for (std::size_t i = 0; i < items.size(); ++i)
    text.append(i == 0 ? "" : i + 1 == items.size() ? " and " : ", ").append(items[i]);
  return text;
}

std::string to_hex(Bytes bytes) {
  std::string hex;
  for (const u8 byte : bytes) {
    hex.push_back("0123456789abcdef"[byte >> 4]);
    hex.push_back("0123456789abcdef"[byte & 15]);
  }
  return hex;
}

std::string with_commas(u64 number) {
  std::string text = std::to_string(number);
  for (std::size_t at = text.size(); at > 3; at -= 3) text.insert(at - 3, ",");
  return text;
}

std::string format_size(u64 bytes) {
  if (bytes < 1024) return fmt::format("{} B", bytes);
  double value = static_cast<double>(bytes) / 1024;
  const char* prefix = "KMGTPE";
  for (; value >= 1024; value /= 1024) ++prefix;
  const bool round = value >= 100 || value == static_cast<double>(static_cast<u64>(value));
  return fmt::format("{:.{}f} {}iB", value, round ? 0 : 1, *prefix);
}

std::string format_duration(double nanoseconds) {
  const double size = nanoseconds < 0 ? -nanoseconds : nanoseconds;
  if (size < 1e3) return fmt::format("{:.0f} ns", nanoseconds);
  if (size < 1e6) return fmt::format("{:.1f} us", nanoseconds / 1e3);
  if (size < 1e9) return fmt::format("{:.1f} ms", nanoseconds / 1e6);
  return fmt::format("{:.2f} s", nanoseconds / 1e9);
}

std::string format_share(double part, double whole) {
  if (part <= 0 || whole <= 0) return "0%";
  if (part >= whole) return "100%";
  const double percent = 100 * part / whole;
  if (percent < 0.01) return "<0.01%";
  if (percent < 0.1 || percent > 99.9) return fmt::format("{:.2f}%", std::min(percent, 99.99));
  return fmt::format("{:.1f}%", percent);
}

std::string valid_utf8(std::string_view text) {
  if (is_plain_ascii(text)) return std::string(text);
  std::string out;
  while (!text.empty()) {
    const std::size_t length = utf8_length(text);
    out += length == 0 ? "\xef\xbf\xbd" : text.substr(0, length);
    text.remove_prefix(std::max<std::size_t>(length, 1));
  }
  return out;
}

std::string printable(std::string_view text) {
  if (is_plain_ascii(text)) return std::string(text);
  std::string out;
  while (!text.empty()) {
    const std::size_t length = utf8_length(text);
    const u8 lead = text[0];
    const bool c1_control = length == 2 && lead == 0xc2 && static_cast<u8>(text[1]) < 0xa0;
    const bool escape = length == 0 || lead < 0x20 || lead == 0x7f || c1_control;
    out += escape ? fmt::format("\\x{:02x}", lead) : std::string(text.substr(0, length));
    text.remove_prefix(escape ? 1 : length);
  }
  return out;
}

}  // namespace rootward
