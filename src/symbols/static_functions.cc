#include "symbols/static_functions.h"

#include <elf.h>

#include <algorithm>

#include "base/limits.h"
#include "binary/demangle.h"
#include "binary/symbol_table.h"

namespace rootward {
namespace {

// Only a hostile table comes near these.
constexpr std::size_t kMostStaticCandidates = 1 << 20;
constexpr u64 kMostStaticNameBytes = 256 * limits::kMiB;
constexpr std::size_t kMostNamesakes = 1024;

// The suffixes that link-time optimisation adds, such as ".lto_priv.1", rename a whole static function.
bool has_part_suffix(std::string_view suffixes) {
  constexpr std::string_view kKinds[] = {".cold", ".part",       ".isra",       ".constprop",
                                         ".warm", ".localalias", ".specialized"};
  return std::any_of(std::begin(kKinds), std::end(kKinds),
                     [&](std::string_view kind) { return suffixes.find(kind) != suffixes.npos; });
}

}  // namespace

bool may_be_static(std::string_view symbol) {
  if (!symbol.starts_with("_Z")) return !symbol.starts_with("_R");
  // An "L" before the length of a name marks internal linkage.
  for (std::size_t at = symbol.find('L'); at < symbol.size() - 1; at = symbol.find('L', at + 1))
    if (symbol[at + 1] >= '1' && symbol[at + 1] <= '9') return true;
  return symbol.find("_GLOBAL__N") != symbol.npos;
}

StaticFunctions::StaticFunctions(const Binary& binary) {
  list(binary);
  last_named_.reserve(entries_.size());
  for (u32 index = 1; index < entries_.size(); ++index) {
    Entry& entry = entries_[index];
    entry.previous = std::exchange(last_named_[entry.name.substr(0, entry.stem_size)], index);
  }
}

void StaticFunctions::list(const Binary& binary) {
  const bool has_own = binary.elf()->find_section(".symtab") != nullptr;
  const ElfFile* elf = has_own ? binary.elf() : binary.debug_elf();
  if (elf == nullptr) {
    // MiniDebugInfo has local symbols but no files. A dynamic table has neither.
    if (binary.elf()->find_section(".gnu_debugdata") == nullptr) return;
    for (const ElfSymbol& symbol : binary.functions())
      if (!add(symbol, "", 0, symbol.binding == STB_LOCAL)) break;
    return;
  }
  const SymbolTable table(*elf, SHT_SYMTAB);
  std::string_view file;
  u32 unit = 0;
  for (std::size_t index = 0; index < table.size() && name_bytes_ < kMostStaticNameBytes; ++index) {
    const auto [type, is_static, is_mangled] = table.traits(index);
    if (type != STT_FILE && (type != STT_FUNC || (is_mangled && !is_static))) continue;
    const ElfSymbol symbol = table[index];
    name_bytes_ += symbol.name.size();
    if (symbol.type == STT_FILE) {
      // GCC's link-time optimiser compiles units that stand for no one file.
      file = symbol.name == "<artificial>" ? "" : symbol.name;
      ++unit;
    }
    if (symbol.type != STT_FUNC || symbol.section == SHN_UNDEF) continue;
    if (!add(symbol, is_static ? file : "", unit, is_static)) break;
  }
}

bool StaticFunctions::add(const ElfSymbol& symbol, std::string_view file, u32 unit, bool is_local) {
  if (!may_be_static(symbol.name)) return true;
  const std::string_view stem = without_clone_suffixes(symbol.name);
  entries_.push_back({symbol.name, file, symbol.address, unit, 0, static_cast<u32>(stem.size()), is_local,
                      stem.size() < symbol.name.size() && has_part_suffix(symbol.name.substr(stem.size()))});
  return entries_.size() < kMostStaticCandidates;
}

// A part's function is the nearest one in its unit, or else one that is not static. A static
// function that is left only as clones is represented by the first of them.
u32 StaticFunctions::owner_of(u32 part, std::span<const u32> namesakes) const {
  const Entry& own = entries_[part];
  const auto rank = [&](u32 index) {
    const Entry& other = entries_[index];
    const bool is_near = other.is_local && other.unit == own.unit;
    if (other.is_part) return std::pair(is_near && (other.name != own.name || index == part) ? 2 : 3, index);
    const u32 distance = std::max(index, part) - std::min(index, part);
    return std::pair(!own.name.starts_with(other.name) ? 3
                     : is_near                         ? 0
                     : other.file.empty()              ? 1
                                                       : 3,
                     distance);
  };
  return *std::min_element(namesakes.begin(), namesakes.end(),
                           [&](u32 a, u32 b) { return rank(a) < rank(b); });
}

StaticFunctions::Origin StaticFunctions::origin_of(const ElfSymbol& symbol) const {
  const u32* last = last_named_.find(without_clone_suffixes(symbol.name));
  std::vector<u32> namesakes;
  u32 own = 0;
  for (u32 index = last != nullptr ? *last : 0; index != 0; index = entries_[index].previous) {
    if (entries_[index].address == symbol.address) own = index;
    if (namesakes.size() < kMostNamesakes || own == index) namesakes.push_back(index);
  }
  if (own == 0) return {};
  if (entries_[own].is_part) own = owner_of(own, namesakes);

  // A function without a file would be taken for a lone namesake that has one, so it is numbered too.
  const Entry& function = entries_[own];
  u32 earlier = 0;
  bool is_ambiguous = false;
  for (const u32 index : namesakes) {
    const Entry& other = entries_[index];
    if (other.address == function.address || (!function.file.empty() && other.file != function.file) ||
        (other.is_part && owner_of(index, namesakes) != index))
      continue;
    is_ambiguous = true;
    if (other.file == function.file && index < own) ++earlier;
  }
  return {function.file, is_ambiguous ? earlier + 1 : 0};
}

}  // namespace rootward
