#include "runtimes/v8/call_sites.h"

#include "base/byte_reader.h"

namespace rootward::v8 {
namespace {

// The first two opcodes describe an interpreted frame, and the next two that of a builtin like Array.map.
constexpr u8 kInterpretedOpcodes = 2;
constexpr u8 kScriptOpcodes = 4;

struct Operation {
  u8 opcode = 0;
  std::array<u64, 3> operands{};  // The first ones.
};

Operation read_operation(ByteReader& reader, const std::vector<u8>& operand_counts) {
  Operation operation{reader.read<u8>()};
  const std::size_t count = operation.opcode < operand_counts.size() ? operand_counts[operation.opcode] : 0;
  for (std::size_t index = 0; index < count; ++index)
    if (const u64 operand = reader.uleb(); index < operation.operands.size())
      operation.operands[index] = operand;
  return operation;
}

i64 with_sign(u64 operand) { return static_cast<i64>(operand >> 1) * (operand % 2 == 0 ? 1 : -1); }

u32 read_narrow(ByteReader& reader, u32 size) {
  u32 value = 0;
  for (u32 index = 0; index < std::min(size, 4U); ++index) value |= u32{reader.read<u8>()} << (8 * index);
  return value;
}

// 0 beyond its end.
Tagged element_in(const std::string& array, u64 index) {
  return index < array.size() / sizeof(Tagged) ? load<Tagged>(&array[index * sizeof(Tagged)]) : 0;
}

}  // namespace

CallSites::CallSites(Heap& heap, u64 instructions_end, Tagged data) {
  constexpr u64 kHeaderSize = 16;
  const Layout& layout = heap.layout();
  const std::string header_bytes = heap.bytes(instructions_end, kHeaderSize);
  ByteReader header(as_bytes(header_bytes));
  header.skip(layout.major >= 13 ? sizeof(u32) : 0);
  const u64 count = header.read<u32>();
  const u32 format = header.read<u32>();
  if ((format & 1) == 0) return;
  const u32 other_size = 1 + (format >> 1 & 7);
  const u32 offset_size = format >> 4 & 7;
  const u32 index_size = format >> 7 & 7;
  const std::string table =
      heap.bytes(instructions_end + kHeaderSize, count * (2 * offset_size + index_size + other_size));
  const std::string entries = heap.elements(data, sizeof(Tagged));
  if (!heap.budget().work(table.size() / 64)) return;
  for (ByteReader reader(as_bytes(table)); !reader.at_end(); reader.skip(other_size)) {
    // The last two are stored plus 1. Entries of three words follow the fixed ones of `data`.
    const u32 returns_to = read_narrow(reader, offset_size);
    const u64 entry = read_narrow(reader, index_size);
    const u32 diverted_to = read_narrow(reader, offset_size) - 1;
    if (entry == 0) continue;
    const Tagged translation = element_in(entries, layout.deopt_inlinings + 4 + 3 * (entry - 1) + 1);
    sites_.push_back({returns_to, diverted_to, static_cast<u32>(small_integer(translation))});
  }
  translations_ = heap.elements(element_in(entries, 0));
  literals_ = heap.elements(element_in(entries, layout.deopt_literals), sizeof(Tagged));
}

// A translation starts with the distance to an earlier one, and its counts of frames. The last opcode, or any
// byte beyond it, stands for a run of operations that are the same as the earlier one's in the same places.
std::vector<CallSites::Frame> CallSites::frames_at(const Layout& layout, u64 offset) const {
  const std::vector<u8>& counts = layout.operand_counts;
  const auto site = std::ranges::find_if(
      sites_, [&](const Site& each) { return each.returns_to == offset || each.diverted_to == offset; });
  if (site == sites_.end() || counts.empty()) return {};
  ByteReader own(as_bytes(translations_));
  ByteReader earlier(as_bytes(translations_));
  own.seek(site->translation);
  const Operation begin = read_operation(own, counts);
  earlier.seek(site->translation - begin.operands[0]);
  read_operation(earlier, counts);
  std::vector<Frame> frames;
  u64 repeats = 0;
  for (i64 left = with_sign(begin.operands[2]); left > 0;) {
    Operation operation;
    if (repeats == 0) {
      operation = read_operation(own, counts);
      if (operation.opcode + 1U == counts.size()) repeats = operation.operands[0];
      if (operation.opcode >= counts.size()) repeats = operation.opcode - counts.size();
    }
    const Operation other = read_operation(earlier, counts);
    if (!own.ok() || (repeats != 0 && !earlier.ok())) return {};
    if (repeats != 0) {
      operation = other;
      --repeats;
    }
    if (operation.opcode < kScriptOpcodes) --left;
    if (operation.opcode < kInterpretedOpcodes)
      frames.push_back({without_weak_bit(element_in(literals_, with_sign(operation.operands[1]))),
                        with_sign(operation.operands[0])});
  }
  return frames;
}

}  // namespace rootward::v8
