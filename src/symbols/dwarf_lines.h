// Inline frames and source lines from one binary's DWARF.
#pragma once

#include <unordered_map>

#include "base/hash_map.h"
#include "model/frame_table.h"
#include "symbols/dwarf_handle.h"
#include "symbols/dwarf_scopes.h"

namespace rootward {

// A unit is read when the first address in it is asked for.
class DwarfLines {
 public:
  // `shared` is the file that dwz made, or null. Both must outlive this.
  // libdw opens .dwo files itself, by the names in `file`, with our rights and waiting on a FIFO.
  DwarfLines(const ElfFile& file, const ElfFile* shared, bool opens_split_units = true);

  // The real function first, then those inlined into it; empty if no unit
  // covers the address. The first is named only if `name_first`, and may still not be.
  std::vector<FrameDescription::Line> lines_at(u64 address, bool name_first);

 private:
  struct Unit {
    Dwarf_Die root;     // It has the line table.
    Dwarf_Die entries;  // The same, or the split unit in a .dwo file.
    std::string_view folder;
    bool is_c = false;
  };

  std::vector<FrameDescription::Line> read_lines(u64 address, bool name_first);
  void index_listed_units();
  void index_other_units();
  Unit* unit_at(u64 address);
  DwarfScopes& scopes_of(const Dwarf_Die& die);
  const std::string& function_name(Dwarf_Die die, const Unit& unit);
  std::string qualified_name(Dwarf_Die function);

  std::optional<DwarfHandle> shared_;
  DwarfHandle handle_;
  AddressRanges unit_ranges_;  // To the offset of the unit's root.
  HashMap<u64, bool> listed_;  // The units that .debug_aranges has.
  bool all_units_indexed_ = false;
  bool opens_split_units_;
  std::unordered_map<u64, Unit> units_;
  std::unordered_map<const Dwarf_CU*, DwarfScopes> scopes_;
  std::unordered_map<const void*, std::string> names_;
};

}  // namespace rootward
