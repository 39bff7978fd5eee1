// Functions, inline frames and source lines from one binary's DWARF.
#pragma once

#include <unordered_map>

#include "base/hash_map.h"
#include "model/frame_table.h"
#include "symbols/dwarf_scopes.h"
#include "symbols/source_names.h"
#include "symbols/split_dwarf.h"

namespace rootward {

// What DWARF says of a function.
struct DwarfFunction {
  std::string name;          // Empty if it is in a dwz file that is missing.
  std::string variant;       // As in Function.
  std::string file;          // Where it is defined; empty if the compiler left that out.
  std::string symbol;        // Its linkage name, or its plain name if that is its symbol; else empty.
  bool is_external = false;  // Whether other source files can call it.

  // Only for a function without `symbol`.
  std::string identifier;      // Its name without scopes and template arguments.
  u32 line = 0;                // Of its definition.
  std::optional<u64> address;  // In a copy that is not inlined.
};

// A unit is read when the first address in it is asked for.
class DwarfLines {
 public:
  struct Line {
    const DwarfFunction* function = nullptr;  // Null for the first line.
    std::string file{};
    u32 line = 0;
  };

  // `file` is the binary's dwarf_elf(). The binary must outlive this.
  DwarfLines(const Binary& binary, const ElfFile& file);

  // The real function's line first, then those of the calls inlined there; empty if no unit covers the
  // address.
  std::vector<Line> lines_at(u64 address);

  // The real function, or null. Every function lasts as long as this object.
  const DwarfFunction* function_at(u64 address);

  Language language_at(u64 address);

  // The .dwo file of the first unit so far whose entries were not found, or nothing.
  const std::string& missing_split_file() const { return missing_split_file_; }

 private:
  struct Unit {
    Dwarf_Die root;     // It has the line table.
    Dwarf_Die entries;  // The same, or that of the split unit.
    std::string_view folder;
    Language language = Language::unknown;
    const SplitUnit* split = nullptr;
  };

  template <class Read>
  auto read_guarded(u64 address, Read read);
  std::vector<Line> read_lines(Unit& unit, u64 address);
  void open_split_unit(Unit& unit);
  void index_listed_units();
  void index_other_units();
  Unit* unit_at(u64 address);
  DwarfScopes& scopes_of(const Dwarf_Die& die);
  const DwarfFunction& function_of(Dwarf_Die die, const Unit& unit);
  const std::string& defining_file(Dwarf_Die function, const Unit& unit);
  std::string qualified_name(Dwarf_Die function);
  std::string lambda_number(const Dwarf_Die& declaration);

  std::optional<DwarfHandle> shared_;
  DwarfHandle handle_;
  AddressRanges unit_ranges_;  // To the offset of the unit's root.
  HashMap<u64, bool> listed_;  // The units that .debug_aranges has.
  bool all_units_indexed_ = false;
  SplitDwarf split_files_;
  std::unordered_map<const Dwarf_CU*, std::unique_ptr<SplitUnit>> split_units_;
  std::string missing_split_file_;
  std::unordered_map<u64, Unit> units_;
  std::unordered_map<const Dwarf_CU*, DwarfScopes> scopes_;
  std::unordered_map<const void*, DwarfFunction> functions_;
  std::unordered_map<const char*, std::string> paths_;  // By libdw's name for the file.
};

}  // namespace rootward
