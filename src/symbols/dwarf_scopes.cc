#include "symbols/dwarf_scopes.h"

#include <dwarf.h>

#include "symbols/dwarf_attributes.h"
#include "symbols/split_dwarf.h"

namespace rootward {
namespace {

bool may_hold_functions(int tag) {
  switch (tag) {
    case DW_TAG_subprogram:
    case DW_TAG_inlined_subroutine:
    case DW_TAG_lexical_block:
    case DW_TAG_try_block:
    case DW_TAG_catch_block:
    case DW_TAG_namespace:
    case DW_TAG_module:
    case DW_TAG_class_type:
    case DW_TAG_structure_type:
    case DW_TAG_union_type:
    case DW_TAG_enumeration_type: return true;  // Rust's enums have methods.
    default: return false;
  }
}

bool is_block(int tag) {
  return tag == DW_TAG_lexical_block || tag == DW_TAG_try_block || tag == DW_TAG_catch_block;
}

// Just past the unit, or null if it has no size.
u8* end_of_unit(Dwarf_Die unit) {
  Dwarf_Off next = 0;
  const Dwarf_Off offset = dwarf_dieoffset(&unit);
  if (dwarf_next_unit(dwarf_cu_getdwarf(unit.cu), offset - dwarf_cuoffset(&unit), &next, nullptr, nullptr,
                      nullptr, nullptr, nullptr, nullptr, nullptr) != 0 ||
      next < offset)
    return nullptr;
  return static_cast<u8*>(unit.addr) + (next - offset);
}

}  // namespace

template <class Visit>
void DwarfScopes::for_each_range(Dwarf_Die die, Visit visit) const {
  if (split_ == nullptr || dwarf_hasattr(&die, DW_AT_ranges) == 0) return for_each_code_range(die, visit);
  for (const auto& [low, high] : split_->range_list(die)) visit(low, high);
}

DwarfScopes::DwarfScopes(Dwarf_Die unit, const SplitUnit* split) : unit_(unit.cu), split_(split) {
  Dwarf_Die die;
  u8* const end = end_of_unit(unit);
  if (end == nullptr || dwarf_child(&unit, &die) != 0) return;

  // For each open list of children, the scope that they lie in.
  std::vector<u32> open = {kNone};
  const auto close = [&](u8* position) {
    const u32 scope = open.back();
    open.pop_back();
    if (scope == kNone || (!open.empty() && open.back() == scope)) return;
    scopes_[scope].end = position;
    scopes_[scope].next = scopes_.size();
  };

  // Asking for the sibling of an entry that has children would read those again.
  auto* position = static_cast<u8*>(die.addr);
  while (position != nullptr && position < end && !open.empty()) {
    die = die_at(position);
    const int tag = dwarf_tag(&die);
    Dwarf_Die next = {};
    if (tag == DW_TAG_invalid) {  // The entry that ends a list, or damage.
      close(++position);
      continue;
    }
    if (may_hold_functions(tag)) {
      const bool has_children = dwarf_child(&die, &next) == 0;
      const u32 scope = is_block(tag) ? open.back() : add(die, open.back(), has_children);
      if (has_children) open.push_back(scope);
      if (!has_children) next = {};
    }
    // At the end of a list, libdw gives the place of the entry that ends it.
    if (next.addr == nullptr && dwarf_siblingof(&die, &next) < 0) break;
    position = next.addr > position ? static_cast<u8*>(next.addr) : nullptr;
  }
  while (!open.empty()) close(end);
}

u32 DwarfScopes::add(Dwarf_Die& die, u32 parent, bool has_children) {
  const int tag = dwarf_tag(&die);
  const auto index = static_cast<u32>(scopes_.size());
  const bool has_code = tag == DW_TAG_subprogram &&
                        (dwarf_hasattr(&die, DW_AT_low_pc) != 0 || dwarf_hasattr(&die, DW_AT_ranges) != 0);
  if (!has_children && !has_code && tag != DW_TAG_inlined_subroutine) return parent;
  if (has_code)
    for_each_range(die, [&](u64 low, u64 high) {
      functions_.add(low, high, index);
      if (low > 1 && low < high) unindexed_copies_.emplace_back(index, low);
    });
  auto* start = static_cast<u8*>(die.addr);
  scopes_.push_back({.start = start,
                     .end = start,
                     .parent = parent,
                     .next = index + 1,
                     .is_inlined_call = tag == DW_TAG_inlined_subroutine});
  return index;
}

bool DwarfScopes::covers(Scope& scope, u64 address) {
  if (scope.first_range == kNone) {
    scope.first_range = ranges_.size();
    for_each_range(die_at(scope.start), [this](u64 low, u64 high) { ranges_.emplace_back(low, high); });
    scope.range_count = ranges_.size() - scope.first_range;
  }
  const auto first = ranges_.begin() + scope.first_range;
  return std::any_of(first, first + scope.range_count, [address](const auto& range) {
    return range.first <= address && address < range.second;
  });
}

std::optional<Dwarf_Die> DwarfScopes::function_at(u64 address) {
  const auto function = functions_.find(address);
  return function ? std::optional(die_at(scopes_[*function].start)) : std::nullopt;
}

std::vector<Dwarf_Die> DwarfScopes::functions_at(u64 address) {
  const auto function = functions_.find(address);
  if (!function) return {};
  std::vector<Dwarf_Die> chain = {die_at(scopes_[*function].start)};
  for (u32 index = *function + 1, end = scopes_[*function].next; index < end;) {
    Scope& scope = scopes_[index];
    if (scope.is_inlined_call && covers(scope, address)) {
      chain.push_back(die_at(scope.start));
      end = scope.next;
      ++index;
    } else {
      index = scope.next;
    }
  }
  return chain;
}

std::vector<Dwarf_Die> DwarfScopes::around(const Dwarf_Die& die) const {
  const auto after = std::partition_point(scopes_.begin(), scopes_.end(),
                                          [&die](const Scope& scope) { return scope.start < die.addr; });
  std::vector<Dwarf_Die> chain;
  for (u32 index = static_cast<u32>(after - scopes_.begin()) - 1; index != kNone;
       index = scopes_[index].parent)
    if (die.addr < scopes_[index].end) chain.push_back(die_at(scopes_[index].start));
  return chain;
}

std::optional<u64> DwarfScopes::out_of_line_copy(const Dwarf_Die& function) {
  for (const auto& [scope, address] : std::exchange(unindexed_copies_, {})) {
    Dwarf_Die origin = die_at(scopes_[scope].start);
    follow_reference(origin, DW_AT_abstract_origin);
    copies_[reinterpret_cast<std::uintptr_t>(origin.addr)] = address;
  }
  const u64* address = copies_.find(reinterpret_cast<std::uintptr_t>(function.addr));
  return address != nullptr ? std::optional(*address) : std::nullopt;
}

u32 DwarfScopes::unnamed_type_number(const Dwarf_Die& type) const {
  const auto own = std::partition_point(scopes_.begin(), scopes_.end(),
                                        [&type](const Scope& scope) { return scope.start < type.addr; });
  u32 number = 1;
  if (own == scopes_.end()) return number;
  const u32 first = own->parent == kNone ? 0 : own->parent + 1;
  for (u32 index = first; index < own - scopes_.begin(); index = scopes_[index].next) {
    Dwarf_Die sibling = die_at(scopes_[index].start);
    const int tag = dwarf_tag(&sibling);
    if ((tag == DW_TAG_structure_type || tag == DW_TAG_class_type) &&
        dwarf_hasattr(&sibling, DW_AT_name) == 0)
      ++number;
  }
  return number;
}

}  // namespace rootward
