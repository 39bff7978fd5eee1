// The nesting of namespaces, types, functions and inlined calls in one DWARF unit.
#pragma once

#include <elfutils/libdw.h>

#include "base/hash_map.h"
#include "symbols/address_ranges.h"

namespace rootward {

class SplitUnit;

// Calls visit(low, high) for each range of code that an entry covers.
template <class Visit>
void for_each_code_range(Dwarf_Die die, Visit visit) {
  Dwarf_Addr base = 0;
  Dwarf_Addr low = 0;
  Dwarf_Addr high = 0;
  for (ptrdiff_t next = 0; (next = dwarf_ranges(&die, next, &base, &low, &high)) > 0;) visit(low, high);
}

// Built in one pass. libdw keeps no parent links, and its dwarf_getscopes()
// reads the unit anew for each address.
class DwarfScopes {
 public:
  // `split` is null unless the unit is a split one.
  DwarfScopes(Dwarf_Die unit, const SplitUnit* split);

  // The function whose code holds `address`.
  std::optional<Dwarf_Die> function_at(u64 address);

  // The function at `address`, then the calls inlined there, outermost first.
  std::vector<Dwarf_Die> functions_at(u64 address);

  // The namespaces, types and functions around an entry of this unit, innermost first.
  std::vector<Dwarf_Die> around(const Dwarf_Die& die) const;

  // Where a copy of the function that was not inlined begins, if this unit has one.
  std::optional<u64> out_of_line_copy(const Dwarf_Die& function);

  // Counts from 1 among the unnamed types of one scope, such as the lambdas of a function.
  u32 unnamed_type_number(const Dwarf_Die& type) const;

 private:
  static constexpr u32 kNone = ~u32{0};

  // In the order of the file, so that a scope's descendants follow it.
  struct Scope {
    u8* start = nullptr;
    u8* end = nullptr;
    u32 parent = kNone;
    u32 next = 0;             // The first scope that is not a descendant.
    u32 first_range = kNone;  // Ranges are read when first needed.
    u32 range_count = 0;
    bool is_inlined_call = false;
  };

  template <class Visit>
  void for_each_range(Dwarf_Die die, Visit visit) const;
  u32 add(Dwarf_Die& die, u32 parent, bool has_children);
  bool covers(Scope& scope, u64 address);
  Dwarf_Die die_at(u8* start) const { return {.addr = start, .cu = unit_}; }

  Dwarf_CU* unit_;
  const SplitUnit* split_;
  std::vector<Scope> scopes_;
  std::vector<std::pair<u64, u64>> ranges_;
  AddressRanges functions_;
  std::vector<std::pair<u32, u64>> unindexed_copies_;  // Each function's scope, and an address of its code.
  HashMap<u64, u64> copies_;  // From an abstract function's entry to such an address.
};

}  // namespace rootward
