#include "runtimes/cpython/code_object.h"

#include <algorithm>
#include <array>
#include <limits>

#include "base/byte_reader.h"

namespace rootward::cpython {
namespace {

// After an object's header.
constexpr u64 kBytesContent = 16;
constexpr u64 kStrState = 16;

constexpr u64 kLongestText = 4096;
constexpr u64 kLongestLineTable = 1 << 20;

using CodeWords = std::array<__u64, CPYTHON_CODE_WORDS>;

template <class T>
bool read_value(const ReadMemory& read, u64 address, T& value) {
  return read(address, {reinterpret_cast<u8*>(&value), sizeof value});
}

std::optional<std::string> read_content(const cpython_plan& plan, const ReadMemory& read, u64 object,
                                        u64 offset, u64 unit, u64 most) {
  u64 length = 0;
  if (!read_value(read, object + plan.header, length)) return std::nullopt;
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

u64 word_at(const ReadMemory& read, u64 address) {
  u64 word = 0;
  return read_value(read, address, word) ? word : 0;
}

std::optional<std::string> read_str(const cpython_plan& plan, const ReadMemory& read, u64 address) {
  const u64 state = word_at(read, address + plan.header + kStrState) >> plan.text_state_shift;
  const u64 unit = state & CPYTHON_TEXT_UNIT;
  if ((state & CPYTHON_TEXT_IS_COMPACT) == 0 || (unit != 1 && unit != 2 && unit != 4)) return std::nullopt;
  const u64 offset = (state & CPYTHON_TEXT_IS_ASCII) != 0 ? plan.ascii_text : plan.wide_text;
  const auto units = read_content(plan, read, address, offset, unit, kLongestText);
  if (!units) return std::nullopt;
  std::string text;
  for (ByteReader reader(as_bytes(*units)); !reader.at_end();)
    append_character(text, unit == 1   ? reader.read<u8>()
                           : unit == 2 ? reader.read<u16>()
                                       : reader.read<u32>());
  return text;
}

std::optional<Code> read_code(const cpython_plan& plan, const ReadMemory& read, u64 address) {
  CodeWords words{};
  if (!read_value(read, address, words)) return std::nullopt;
  const auto first_line = static_cast<i32>(cpython_code_number(words.data(), plan.code_first_line));
  const auto field = [&](u32 offset) { return cpython_code_word(words.data(), offset); };
  auto name = read_str(plan, read, field(plan.code_name));
  auto file = read_str(plan, read, field(plan.code_file));
  if (!name || !file) return std::nullopt;
  const std::optional<std::string> lines =
      read_content(plan, read, field(plan.code_lines), plan.header + kBytesContent, 1, kLongestLineTable);
  return Code{std::move(*name), std::move(*file),
              lines ? LineTable(as_bytes(*lines), first_line, plan.minor) : LineTable(), first_line};
}

std::string Code::variant() const {
  return name.ends_with('>') && name != "<module>" ? "(line " + std::to_string(first_line) + ")" : "";
}

LineTable::LineTable(Bytes encoded, i32 first_line, u32 minor) {
  encoded = encoded.first(std::min<u64>(encoded.size(), kLongestLineTable));
  if (minor < 11)
    decode_pairs(encoded, first_line, minor);
  else
    decode_locations(encoded, first_line);
}

void LineTable::add(i32 end, i64 line) {
  const auto shown = static_cast<u32>(std::clamp<i64>(line, 0, ~u32{0}));
  if (runs_.empty() || runs_.back().line != shown) runs_.push_back({0, shown});
  runs_.back().end = end;
}

// A pair has a number of bytes and a change of line. The change comes after those bytes up to 3.9,
// and before them in 3.10.
void LineTable::decode_pairs(Bytes encoded, i64 line, u32 minor) {
  constexpr int kNoLine = -128;
  i32 reach = 0;
  for (; encoded.size() >= 2; encoded = encoded.subspan(2)) {
    const int change = encoded[1] < 128 ? encoded[1] : encoded[1] - 256;
    if (minor == 10 && change != kNoLine) line += change;
    if (encoded[0] != 0) add(reach += encoded[0], line);
    if (minor < 10) line += change;
  }
  if (minor < 10) add(std::numeric_limits<i32>::max(), line);
}

// Only an entry's first byte has its top bit set. It holds the entry's form and
// how many two-byte instructions it covers.
void LineTable::decode_locations(Bytes encoded, i64 line) {
  enum Form { kSameLine = 10, kNoColumns = 13, kLong = 14, kNoLine = 15 };
  i32 reach = 0;
  for (const u8 *next = encoded.data(), *const end = next + encoded.size(); next != end;) {
    const u8 first = *next++;
    if ((first & 0x80) == 0) continue;
    const int form = first >> 3 & 15;
    if (form == kNoColumns || form == kLong) {
      ByteReader reader(Bytes(next, end));
      line += read_line_change(reader);
    } else if (form > kSameLine && form != kNoLine) {
      line += form - kSameLine;
    }
    add(reach += 2 * ((first & 7) + 1), line);
  }
}

u32 LineTable::line_at(i32 offset) const {
  const auto run =
      std::partition_point(runs_.begin(), runs_.end(), [&](const Run& run) { return run.end <= offset; });
  return run != runs_.end() ? run->line : 0;
}

}  // namespace rootward::cpython
