#include "symbols/jit/log_formats.h"

#include <algorithm>

#include "base/limits.h"
#include "base/text.h"

namespace rootward::jit {
namespace {

constexpr u32 kJitdumpMagic = 0x4a695444;
constexpr std::size_t kJitdumpHeaderSize = 40;
constexpr std::size_t kRecordHeaderSize = 16;
constexpr u64 kLargestRecord = limits::kLargestJitRecord;
enum RecordType : u32 { code_load, code_move, code_debug_info };

std::optional<u64> take_hex(std::string_view& line) {
  std::string_view word = take_word(line);
  if (word.starts_with("0x")) word.remove_prefix(2);
  return parse_unsigned(word, 16);
}

}  // namespace

std::size_t parse_perf_map(std::string_view text, u64 time, CodeLog& log) {
  text = text.substr(0, text.rfind('\n') + 1);
  for (std::string_view line : split(text, '\n')) {
    const auto start = take_hex(line);
    const auto size = take_hex(line);
    const std::string_view name = trim(line).substr(0, limits::kLongestSymbol);
    if (start && size && !name.empty()) log.add({*start, *size, time, log.strings.intern(name)});
  }
  return text.size();
}

std::size_t JitdumpParser::parse_header(Bytes bytes) {
  if (bytes.size() < kJitdumpHeaderSize) return 0;
  swapped_ = load<u32>(bytes.data()) != kJitdumpMagic;
  ByteReader header(bytes, swapped_);
  const u32 magic = header.read<u32>();
  header.skip(4);
  const u32 size = header.read<u32>();
  header.seek(kJitdumpHeaderSize - sizeof(u64));
  counts_cycles_ = (header.read<u64>() & 1) != 0;
  damaged_ = magic != kJitdumpMagic || size < kJitdumpHeaderSize || size > kLargestRecord;
  has_header_ = size <= bytes.size();
  return has_header_ ? size : 0;
}

std::size_t JitdumpParser::parse(Bytes bytes, CodeLog& log) {
  std::size_t used = has_header_ || damaged_ ? 0 : parse_header(bytes);
  while (has_header_ && !damaged_) {
    ByteReader reader(bytes.subspan(used), swapped_);
    const u32 type = reader.read<u32>();
    const u32 size = reader.read<u32>();
    const u64 stamp = reader.read<u64>();
    damaged_ = reader.ok() && (size < kRecordHeaderSize || size > kLargestRecord);
    const ByteReader record(reader.take(size - kRecordHeaderSize), swapped_);
    if (!reader.ok()) break;
    const u64 time = counts_cycles_ ? Code::kUnknownTime : stamp;
    if (type == code_load) parse_load(record, time, log);
    if (type == code_move) parse_move(record, time, log);
    if (type == code_debug_info) parse_lines(record, log);
    used += size;
  }
  return damaged_ ? bytes.size() : used;
}

void JitdumpParser::parse_load(ByteReader record, u64 time, CodeLog& log) {
  record.skip(16);  // The pid, the tid, and the address once more.
  Code code{.time = time};
  code.start = record.read<u64>();
  code.size = record.read<u64>();
  const u64 number = record.read<u64>();
  const std::string_view name = record.c_string().substr(0, limits::kLongestSymbol);
  if (!record.ok() || name.empty()) return;
  code.name = log.strings.intern(name);

  if (lines_start_ == code.start && !lines_.empty()) {
    // V8 and LLVM add the size of the ELF header that "perf inject" puts before the code.
    constexpr u64 kElfHeaderSize = 64;
    const u64 first = lines_.front().offset;
    if (first == kElfHeaderSize || (first > kElfHeaderSize && lines_.back().offset > code.size))
      for (CodeLine& line : lines_) line.offset -= kElfHeaderSize;
    code.first_line = log.lines.size();
    code.line_count = lines_.size();
    log.lines.insert(log.lines.end(), lines_.begin(), lines_.end());
    lines_.clear();
  }
  const std::size_t index = log.size();
  log.add(code);
  if (log.size() > index) loaded_[number] = index;
}

void JitdumpParser::parse_move(ByteReader record, u64 time, CodeLog& log) {
  record.skip(24);  // The pid, the tid, the new address once more, and the old one.
  const u64 start = record.read<u64>();
  const u64 size = record.read<u64>();
  const u32* index = loaded_.find(record.read<u64>());
  if (!record.ok() || index == nullptr) return;
  Code code = log[*index];
  code.start = start;
  code.size = size;
  code.time = time;
  log.add(code);
}

void JitdumpParser::parse_lines(ByteReader record, CodeLog& log) {
  lines_.clear();
  lines_start_ = record.read<u64>();
  StringId file = 0;
  for (u64 count = record.read<u64>(); count > 0 && record.ok(); --count) {
    const u64 address = record.read<u64>();
    const u32 line = record.read<u32>();
    record.skip(4);
    if (const std::string_view name = record.c_string(); name != "\xff")
      file = log.strings.intern(name.substr(0, limits::kLongestPath));
    if (record.ok()) lines_.push_back({address - lines_start_, file, line});
  }
  std::stable_sort(lines_.begin(), lines_.end(),
                   [](const auto& a, const auto& b) { return a.offset < b.offset; });
}

}  // namespace rootward::jit
