#include "runtimes/cpython/code_object.h"

#include <algorithm>
#include <array>

#include "base/byte_reader.h"

namespace rootward::cpython {
namespace {

constexpr u64 kBytesContent = 32;
constexpr u64 kStrState = 32;
constexpr u64 kLongestText = 4096;
constexpr u64 kLongestLineTable = 1 << 20;

using CodeWords = std::array<__u64, CPYTHON_CODE_WORDS>;

template <class T>
bool read_value(const ReadMemory& read, u64 address, T& value) {
  return read(address, {reinterpret_cast<u8*>(&value), sizeof value});
}

std::optional<std::string> read_content(const ReadMemory& read, u64 object, u64 offset, u64 unit, u64 most) {
  u64 length = 0;
  if (!read_value(read, object + CPYTHON_OBJECT_LENGTH, length)) return std::nullopt;
  std::string content(std::min(length, most) * unit, '\0');
  if (!content.empty() && !read(object + offset, {reinterpret_cast<u8*>(content.data()), content.size()}))
    return std::nullopt;
  return content;
}

void append_character(std::string& text, u32 character) {
  // Python keeps the undecodable bytes of a file's name as these surrogates.
  if (character < 0x80 || (character >= 0xdc80 && character <= 0xdcff))
    return text.push_back(static_cast<char>(character));
  const int following = character < 0x800 ? 1 : character < 0x10000 ? 2 : 3;
  text.push_back(static_cast<char>(0xff80 >> following | character >> (6 * following)));
  for (int index = following; index-- > 0;)
    text.push_back(static_cast<char>(0x80 | (character >> (6 * index) & 0x3f)));
}

std::optional<std::string> read_str(const cpython_plan& plan, const ReadMemory& read, u64 address) {
  constexpr u8 kCompact = 0x20;
  constexpr u8 kAscii = 0x40;
  u8 state = 0;
  if (!read_value(read, address + kStrState, state) || (state & kCompact) == 0) return std::nullopt;
  const u32 unit = state >> 2 & 7;
  if (unit != 1 && unit != 2 && unit != 4) return std::nullopt;
  const auto units = read_content(read, address, (state & kAscii) != 0 ? plan.ascii_text : plan.wide_text,
                                  unit, kLongestText);
  if (!units) return std::nullopt;
  std::string text;
  for (ByteReader reader(as_bytes(*units)); !reader.at_end();)
    append_character(text, unit == 1   ? reader.read<u8>()
                           : unit == 2 ? reader.read<u16>()
                                       : reader.read<u32>());
  return text;
}

// Six bits a byte, with the sign in the lowest bit.
i64 read_line_change(ByteReader& reader) {
  u64 value = 0;
  for (unsigned shift = 0; shift < 36; shift += 6) {
    const u8 byte = reader.read<u8>();
    value |= u64{byte & 0x3fU} << shift;
    if ((byte & 0x40) == 0) break;
  }
  const auto size = static_cast<i64>(value >> 1);
  return (value & 1) != 0 ? -size : size;
}

}  // namespace

std::optional<u32> read_stamp(const cpython_plan& plan, const ReadMemory& read, u64 address) {
  CodeWords code{};
  if (!read_value(read, address, code)) return std::nullopt;
  std::array<__u64, CPYTHON_NAME_WORDS> name{};
  if (plan.code_version == 0) {
    const u64 text = cpython_code_word(code.data(), plan.code_name) + plan.ascii_text;
    if (!read_value(read, text, name)) return std::nullopt;
    u8* const bytes = reinterpret_cast<u8*>(name.data());
    std::fill(std::find(bytes, bytes + sizeof name - 1, 0), bytes + sizeof name, 0);
  }
  return cpython_stamp(&plan, code.data(), name.data());
}

std::optional<Code> read_code(const cpython_plan& plan, const ReadMemory& read, u64 address) {
  CodeWords words{};
  i32 first_line = 0;
  if (!read_value(read, address, words) || !read_value(read, address + plan.code_first_line, first_line))
    return std::nullopt;
  const auto field = [&](u32 offset) { return cpython_code_word(words.data(), offset); };
  auto name = read_str(plan, read, field(plan.code_name));
  auto file = read_str(plan, read, field(plan.code_file));
  if (!name || !file) return std::nullopt;
  const std::string lines =
      read_content(read, field(plan.code_lines), kBytesContent, 1, kLongestLineTable).value_or("");
  return Code{std::move(*name), std::move(*file), {as_bytes(lines), first_line}, first_line};
}

std::string Code::variant() const {
  return name.ends_with('>') && name != "<module>" ? "(line " + std::to_string(first_line) + ")" : "";
}

// Only an entry's first byte has its top bit set. It holds the entry's form and
// how many two-byte instructions it covers.
LineTable::LineTable(Bytes encoded, i32 first_line) {
  enum Form { kSameLine = 10, kNoColumns = 13, kLong = 14, kNoLine = 15 };
  i64 line = first_line;
  i32 reach = 0;
  for (ByteReader reader(encoded.first(std::min<u64>(encoded.size(), kLongestLineTable)));
       !reader.at_end();) {
    const u8 first = reader.read<u8>();
    if ((first & 0x80) == 0) continue;
    const int form = first >> 3 & 15;
    if (form == kNoColumns || form == kLong)
      line += read_line_change(reader);
    else if (form > kSameLine && form != kNoLine)
      line += form - kSameLine;
    reach += 2 * ((first & 7) + 1);
    const auto shown = static_cast<u32>(std::clamp<i64>(line, 0, ~u32{0}));
    if (runs_.empty() || runs_.back().line != shown) runs_.push_back({0, shown});
    runs_.back().end = reach;
  }
}

u32 LineTable::line_at(i32 offset) const {
  const auto run =
      std::partition_point(runs_.begin(), runs_.end(), [&](const Run& run) { return run.end <= offset; });
  return run != runs_.end() ? run->line : 0;
}

}  // namespace rootward::cpython
