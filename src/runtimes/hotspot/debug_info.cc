#include "runtimes/hotspot/debug_info.h"

#include <algorithm>

#include "base/byte_reader.h"
#include "runtimes/hotspot/target.h"

namespace rootward::hotspot {
namespace {

// Pack200's UNSIGNED5: a byte below 192 ends the number, and each byte weighs
// 64 times the one before. From Java 20 on, bytes are stored plus one, to avoid zeros.
u32 read_unsigned5(ByteReader& reader, u32 version) {
  const u32 excess = version >= 20 ? 1 : 0;
  u32 sum = 0;
  for (unsigned shift = 0; shift <= 24; shift += 6) {
    const u32 byte = reader.read<u8>();
    if (byte < excess) reader.fail();
    sum += (byte - excess) << shift;
    if (byte < 192) break;
  }
  return sum;
}

}  // namespace

u32 line_of_bytecode(std::string_view line_table, u32 index, u32 version) {
  ByteReader reader(as_bytes(line_table));
  u32 start = 0;
  u32 line = 0;
  u32 best_start = 0;
  u32 best_line = 0;
  // The entries are differences, in the class file's order, which need not be sorted.
  while (const u8 packed = reader.read<u8>()) {
    const bool is_long = packed == 0xff;
    start += is_long ? static_cast<u32>(unzigzag(read_unsigned5(reader, version))) : packed >> 3;
    line += is_long ? static_cast<u32>(unzigzag(read_unsigned5(reader, version))) : packed & 7;
    if (!reader.ok()) return 0;
    if (start == index) return line;
    if (start < index && start >= best_start) {
      best_start = start;
      best_line = line;
    }
  }
  return best_line;
}

std::optional<DebugInfo::Record> DebugInfo::record_from(u64 pc_offset) const {
  const auto found = std::partition_point(records.begin(), records.end(),
                                          [&](const Record& record) { return record.pc_offset < pc_offset; });
  return found == records.end() ? std::nullopt : std::optional(*found);
}

std::optional<DebugInfo::Record> DebugInfo::record_at(u64 pc_offset) const {
  const std::optional<Record> record = record_from(pc_offset);
  return record && record->pc_offset == pc_offset ? record : std::nullopt;
}

Scopes DebugInfo::scopes_of(const Record& record, u32 version) const {
  constexpr std::size_t kDeepestInlining = 1024;
  Scopes found;
  ByteReader reader(as_bytes(scopes));
  for (u32 offset = record.scope_offset; offset != 0;) {
    reader.seek(offset);
    offset = read_unsigned5(reader, version);
    const u64 index = read_unsigned5(reader, version);  // From 1.
    const u64 method = field<u64>(metadata, (index - 1) * sizeof(u64));
    const u32 position = read_unsigned5(reader, version);  // 0 is the method's entry.
    for (int list = 0; list < 3; ++list) found.has_values |= read_unsigned5(reader, version) != 0;
    if (!reader.ok() || method == 0 || found.outermost_first.size() == kDeepestInlining) return {};
    found.outermost_first.push_back({method, std::max(position, 1U) - 1});
  }
  std::reverse(found.outermost_first.begin(), found.outermost_first.end());
  return found;
}

}  // namespace rootward::hotspot
