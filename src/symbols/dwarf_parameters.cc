#include "symbols/dwarf_parameters.h"

#include <dwarf.h>

#include "base/limits.h"
#include "symbols/dwarf_attributes.h"

namespace rootward {
namespace {

constexpr int kMostParameterEntries = 256;

std::string_view type_modifier(int tag) {
  switch (tag) {
    case DW_TAG_pointer_type: return "*";
    case DW_TAG_reference_type: return "&";
    case DW_TAG_rvalue_reference_type: return "&&";
    case DW_TAG_const_type: return " const";
    case DW_TAG_volatile_type: return " volatile";
    case DW_TAG_array_type: return "[]";
    case DW_TAG_subroutine_type: return "()";
    case DW_TAG_ptr_to_member_type: return "::*";
    default: return "";
  }
}

std::string spell_type_of(Dwarf_Die die) {
  std::string modifiers;
  for (int step = 0; step < kMostReferences && follow_reference(die, DW_AT_type); ++step) {
    if (const std::string_view name = text_attribute(die, DW_AT_name); !name.empty())
      return std::string(name.substr(0, limits::kLongestSymbol)) + modifiers;
    const int tag = dwarf_tag(&die);
    if (tag == DW_TAG_structure_type || tag == DW_TAG_class_type) return "{unnamed type}" + modifiers;
    // A parameter's own const is no part of the function's type.
    if (tag != DW_TAG_const_type || !modifiers.empty()) modifiers.insert(0, type_modifier(tag));
  }
  return "void" + modifiers;
}

}  // namespace

std::string spell_parameters(Dwarf_Die declaration) {
  std::string list;
  bool is_const = false;
  Dwarf_Die child;
  int status = dwarf_child(&declaration, &child);
  for (int seen = 0; status == 0 && seen < kMostParameterEntries && list.size() < limits::kLongestSymbol;
       ++seen, status = dwarf_siblingof(&child, &child)) {
    if (dwarf_tag(&child) != DW_TAG_formal_parameter) continue;
    const std::string type = spell_type_of(child);
    // The compiler adds `this`.
    if (dwarf_hasattr(&child, DW_AT_artificial) != 0)
      is_const = is_const || type.ends_with(" const*");
    else
      list.append(list.empty() ? "" : ", ").append(type);
  }
  return "(" + list + (is_const ? ") const" : ")");
}

}  // namespace rootward
