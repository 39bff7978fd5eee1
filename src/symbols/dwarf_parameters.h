// Spells a function's parameter list from DWARF, for functions that have no mangled name.
#pragma once

#include <elfutils/libdw.h>

#include <string>

namespace rootward {

// "(int, char const*) const". Types have the names that the source uses, without their namespaces.
std::string spell_parameters(Dwarf_Die declaration);

}  // namespace rootward
