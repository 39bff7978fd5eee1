#include "runtimes/go/pclntab.h"

#include <algorithm>

#include "base/byte_reader.h"
#include "base/limits.h"

namespace rootward::go {
namespace {

constexpr u32 kMagic118 = 0xfffffff0;
constexpr u32 kMagic120 = 0xfffffff1;
constexpr std::size_t kHeaderSize = 72;

// Offsets in a function's record (runtime._func). Its last four bytes are the
// kind, the flags, padding, and the number of data offsets. Then follow the
// offsets of its pc-value tables, and those of its data.
enum Field : u32 { kName = 4, kSizes = 16, kFiles = 20, kLines = 24, kTableCount = 28, kUnit = 32 };
constexpr u8 kTopFrameFlag = 1;
constexpr u8 kWritesSpFlag = 2;
constexpr u8 kAssemblyFlag = 4;
constexpr u32 kInlineIndexTable = 2;
constexpr u32 kInlineTreeData = 3;

constexpr std::size_t kDeepestInlining = 256;

// All ones, which the format itself uses for "none", if it lies outside.
u32 word_at(Bytes bytes, u64 offset) {
  return offset < bytes.size() && bytes.size() - offset >= 4 ? load<u32>(bytes.data() + offset) : ~u32{0};
}

std::string_view text_at(Bytes strings, u32 offset) {
  if (offset >= strings.size()) return {};
  const std::string_view text = as_text(strings).substr(offset, limits::kLongestSymbol);
  return text.substr(0, text.find('\0'));
}

}  // namespace

bool Pclntab::has_header(Bytes table) {
  if (table.size() < kHeaderSize) return false;
  const u32 magic = word_at(table, 0);
  return (magic == kMagic118 || magic == kMagic120) && table[4] == 0 && table[5] == 0 &&
         (table[6] == 1 || table[6] == 2 || table[6] == 4) && table[7] == sizeof(u64);
}

std::optional<Pclntab> Pclntab::parse(Bytes table, u64 text, Bytes function_data) {
  if (!has_header(table)) return std::nullopt;
  Pclntab result;
  result.is_1_18_ = word_at(table, 0) == kMagic118;
  result.record_size_ = result.is_1_18_ ? 40 : 44;
  result.quantum_ = table[6];
  result.text_ = text;
  result.function_data_ = function_data;

  ByteReader header(table.subspan(8));
  const u64 count = header.read<u64>();
  header.skip(16);
  for (Bytes* part : {&result.names_, &result.units_, &result.files_, &result.values_, &result.functions_}) {
    const u64 offset = header.read<u64>();
    if (offset < kHeaderSize || offset > table.size()) return std::nullopt;
    *part = table.subspan(offset);
  }
  // The index has a pair of offsets for each function, and then the last one's end.
  if (count == 0 || count >= std::min<u64>(result.functions_.size() / 8, ~u32{0})) return std::nullopt;
  result.count_ = static_cast<u32>(count);
  return result;
}

u64 Pclntab::entry_of(u32 index) const { return text_ + word_at(functions_, u64{index} * 8); }

std::optional<Function> Pclntab::function(u32 index) const {
  const u64 offset = word_at(functions_, u64{index} * 8 + 4);
  if (index >= count_ || offset + record_size_ > functions_.size()) return std::nullopt;
  const Bytes record = functions_.subspan(offset);
  const u8 flags = record[record_size_ - 3];
  return Function{.entry = entry_of(index),
                  .end = entry_of(index + 1),
                  .name = text_at(names_, word_at(record, kName)),
                  .is_assembly = (flags & kAssemblyFlag) != 0,
                  .is_outermost = (flags & kTopFrameFlag) != 0,
                  .writes_sp = (flags & kWritesSpFlag) != 0,
                  .record = record};
}

std::optional<Function> Pclntab::function_at(u64 address) const {
  if (address < entry_of(0) || address >= entry_of(count_)) return std::nullopt;
  u32 low = 0;
  for (u32 high = count_; high - low > 1;) {
    const u32 middle = low + (high - low) / 2;
    (entry_of(middle) <= address ? low : high) = middle;
  }
  // Go's linker puts C code between Go functions, with no frame sizes.
  const std::optional<Function> found = function(low);
  return found && frame_size(*found, address) ? found : std::nullopt;
}

// A pc-value table is pairs of varints: a change of the value, and the length of code that has it.
std::optional<i32> Pclntab::value_at(const Function& function, u32 table, u64 address) const {
  if (table == 0 || table >= values_.size() || address < function.entry) return std::nullopt;
  ByteReader reader(as_bytes(as_text(values_).substr(table, limits::kLargestFunctionTable)));
  u32 value = ~u32{0};
  for (u64 reach = 0;;) {
    const u64 change = reader.uleb();
    const u64 length = static_cast<u32>(reader.uleb());
    if (length == 0 || (change == 0 && reach != 0)) return std::nullopt;
    value += static_cast<u32>(unzigzag(change));
    reach += length * quantum_;
    if (address - function.entry < reach) return static_cast<i32>(value);
  }
}

std::optional<u32> Pclntab::frame_size(const Function& function, u64 address) const {
  const std::optional<i32> size = value_at(function, word_at(function.record, kSizes), address);
  if (!size || *size < 0) return std::nullopt;
  return static_cast<u32>(*size);
}

std::optional<i32> Pclntab::inline_index(const Function& function, u64 address) const {
  if (word_at(function.record, kTableCount) <= kInlineIndexTable) return std::nullopt;
  return value_at(function, word_at(function.record, record_size_ + 4 * kInlineIndexTable), address);
}

std::optional<Pclntab::InlinedCall> Pclntab::inlined_call(const Function& function, i32 index) const {
  if (index < 0 || function.record[record_size_ - 1] <= kInlineTreeData) return std::nullopt;
  const u64 tables = word_at(function.record, kTableCount);
  const u64 tree = word_at(function.record, record_size_ + 4 * (tables + kInlineTreeData));
  const u64 name = tree + (is_1_18_ ? u64{20} * index + 12 : u64{16} * index + 4);
  if (name + 8 > function_data_.size()) return std::nullopt;
  return InlinedCall{text_at(names_, word_at(function_data_, name)),
                     function.entry + word_at(function_data_, name + 4)};
}

FrameDescription::Line Pclntab::line_at(const Function& function, std::string_view name, u64 address) const {
  FrameDescription::Line result{std::string(name)};
  const i32 file = value_at(function, word_at(function.record, kFiles), address).value_or(-1);
  const u64 unit = word_at(function.record, kUnit);
  if (file >= 0) result.file = text_at(files_, word_at(units_, 4 * (unit + file)));
  result.line = std::max(0, value_at(function, word_at(function.record, kLines), address).value_or(0));
  return result;
}

std::vector<FrameDescription::Line> Pclntab::lines_at(u64 address, bool inline_frames) const {
  std::vector<FrameDescription::Line> lines;
  const std::optional<Function> function = function_at(address);
  if (!function) return lines;
  // Each inlined call names an instruction that has its call site's position.
  for (std::size_t depth = 0; depth < kDeepestInlining; ++depth) {
    const auto call = inlined_call(*function, inline_index(*function, address).value_or(-1));
    if (!call) break;
    if (inline_frames) lines.push_back(line_at(*function, call->name, address));
    address = call->call_site;
  }
  lines.push_back(line_at(*function, function->name, address));
  std::reverse(lines.begin(), lines.end());
  return lines;
}

}  // namespace rootward::go
