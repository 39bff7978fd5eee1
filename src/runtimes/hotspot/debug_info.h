// HotSpot's compressed debug data: line tables, and the scopes of compiled code.
#pragma once

#include <optional>
#include <vector>

#include "base/byte_reader.h"

namespace rootward::hotspot {

// A number of one to five bytes, as the JVM of that Java version stores it.
u32 read_unsigned5(ByteReader& reader, u32 version);

// The source line of a bytecode index; 0 if the table has none.
u32 line_of_bytecode(std::string_view line_table, u32 index, u32 version);

struct Scope {
  u64 method = 0;  // A Method*.
  u32 bytecode_index = 0;
};

struct Scopes {
  std::vector<Scope> outermost_first;  // Empty if the data is malformed.
  bool has_values = false;             // Locals, operands or monitors, which only safepoints describe.
};

// What a compiler recorded about one nmethod.
struct DebugInfo {
  struct Record {
    u32 pc_offset = 0;
    u32 scope_offset = 0;

    bool operator==(const Record&) const = default;
  };

  std::vector<Record> records;  // By pc.
  std::string scopes;
  std::string metadata;  // The pointers that scopes refer to by index.

  u64 size() const { return records.size() * sizeof(Record) + scopes.size() + metadata.size(); }

  // The first record at or after `pc_offset`. A copy, since any look at the JVM may replace the nmethod.
  std::optional<Record> record_from(u64 pc_offset) const;
  std::optional<Record> record_at(u64 pc_offset) const;

  Scopes scopes_of(const Record& record, u32 version) const;
};

}  // namespace rootward::hotspot
