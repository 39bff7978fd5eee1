#include "runtimes/v8/positions.h"

#include "base/byte_reader.h"

namespace rootward::v8 {

// Each entry holds two differences from the one before. The first also says whether a statement starts there:
// by its sign, or since V8 14 in its two lowest bits.
SourcePosition position_at(const Layout& layout, std::string_view table, i64 code_offset) {
  SourcePosition found;
  i64 reached = kEntryOffset;
  u64 packed = 0;
  for (ByteReader reader(as_bytes(table)); !reader.at_end();) {
    const u64 step = reader.uleb();
    reached += static_cast<u32>(step >> (layout.major < 14 ? 1 : 2));
    packed += unzigzag(reader.uleb());
    if (reached > code_offset || !reader.ok()) break;
    found = SourcePosition(packed);
  }
  return found;
}

// The table has the length of the prologue's code, then that of each bytecode's.
std::optional<i64> baseline_bytecode_at(const Layout& layout, std::string_view table,
                                        std::string_view bytecodes, u64 code_offset) {
  constexpr u8 kPrefixes = 4;  // Wide, ExtraWide, and the two again for a debugger.
  const std::size_t count = layout.bytecode_sizes.size() / 3;
  ByteReader lengths(as_bytes(table));
  ByteReader code(as_bytes(bytecodes));
  u64 end = lengths.uleb();
  if (code_offset < end) return kEntryOffset;
  while (!lengths.at_end() && !code.at_end()) {
    end += lengths.uleb();
    if (code_offset < end) return code.position();
    u8 opcode = code.read<u8>();
    const std::size_t width = opcode < kPrefixes ? 1 + opcode % 2 : 0;
    if (width != 0) opcode = code.read<u8>();
    if (opcode >= count) break;
    code.skip(layout.bytecode_sizes[width * count + opcode] - 1);
  }
  return std::nullopt;
}

}  // namespace rootward::v8
