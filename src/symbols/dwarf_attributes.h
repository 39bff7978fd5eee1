// Reads the attributes of DWARF entries.
#pragma once

#include <elfutils/libdw.h>

#include <optional>

#include "base/bytes.h"

namespace rootward {

// More than any compiler chains together; only damaged entries refer to each other in a circle.
constexpr int kMostReferences = 16;

// From the entry or from those that it completes. Empty if none has it.
inline std::string_view text_attribute(Dwarf_Die die, unsigned name) {
  Dwarf_Attribute attribute;
  const char* text = dwarf_formstring(dwarf_attr_integrate(&die, name, &attribute));
  return text != nullptr ? text : "";
}

// For a unit's root, where dwarf_attr_integrate() would go and look for the other half of a split unit.
inline std::string_view own_text_attribute(Dwarf_Die die, unsigned name) {
  Dwarf_Attribute attribute;
  return dwarf_attr(&die, name, &attribute) != nullptr ? text_attribute(die, name) : "";
}

// From the entry itself.
inline std::optional<u64> number_attribute(Dwarf_Die die, unsigned name) {
  Dwarf_Attribute attribute;
  Dwarf_Word number = 0;
  if (dwarf_formudata(dwarf_attr(&die, name, &attribute), &number) != 0) return std::nullopt;
  return number;
}

// Replaces `die` with the entry that it refers to, if there is one.
inline bool follow_reference(Dwarf_Die& die, unsigned name) {
  Dwarf_Attribute attribute;
  Dwarf_Die target;
  if (dwarf_formref_die(dwarf_attr(&die, name, &attribute), &target) == nullptr) return false;
  die = target;
  return true;
}

}  // namespace rootward
