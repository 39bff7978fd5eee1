#include "symbols/folded_functions.h"

#include <elf.h>
#include <fmt/core.h>

#include <algorithm>
#include <map>
#include <set>

#include "binary/demangle.h"

namespace rootward {
namespace {

// gold, lld and mold can, and GNU ld cannot. None of them records whether it did.
bool linker_can_fold(const ElfFile& elf) {
  const std::string_view comment = as_text(elf.section(".comment").bytes).substr(0, 1 << 16);
  return elf.find_section(".note.gnu.gold-version") != nullptr || comment.find("LLD ") != comment.npos ||
         comment.find("mold ") != comment.npos;
}

// Allocators define all forms of these as aliases.
bool is_new_or_delete(std::string_view symbol) {
  return symbol.starts_with("_Znw") || symbol.starts_with("_Zna") || symbol.starts_with("_Zdl") ||
         symbol.starts_with("_Zda");
}

// In a symbol table an alias looks just like a folded function. By custom, one of its two names is weak, or
// is reserved for the implementation.
bool looks_like_alias(const ElfSymbol& symbol) {
  const std::string_view name = symbol.name;
  return symbol.binding == STB_WEAK ||
         (name.size() > 1 && name[0] == '_' && (name[1] == '_' || (name[1] >= 'A' && name[1] <= 'Z')));
}

}  // namespace

std::vector<std::string> folded_functions(const Binary& binary, SourceNames& names, const ElfSymbol& symbol,
                                          const std::function<bool(const ElfSymbol&)>& is_static) {
  const std::vector<ElfSymbol> sharing =
      symbol.size != 0 ? binary.symbols_sharing(symbol) : std::vector<ElfSymbol>();
  if (sharing.size() < 2) return {};
  const bool has_own_symbols = binary.elf()->find_section(".symtab") != nullptr;
  // GCC folds a static function into another, whatever the linker.
  const auto is_folded_by_gcc = [&](const ElfSymbol& each) {
    return each.binding == STB_LOCAL && !looks_like_alias(each) && is_static(each);
  };
  const bool may_be_folded =
      linker_can_fold(*binary.elf()) ||
      (!has_own_symbols && binary.debug_elf() && linker_can_fold(*binary.debug_elf())) ||
      std::ranges::any_of(sharing, is_folded_by_gcc);
  std::map<std::string, std::set<std::string>> overloads;
  for (const ElfSymbol& each : sharing) {
    if (each.type != STT_FUNC || is_new_or_delete(each.name)) continue;
    std::string name = demangle(each.name);
    // C++ and Rust compilers fold functions themselves, and their programmers write no aliases.
    if (name != without_clone_suffixes(each.name)) {
      overloads[name].insert(parameters_of(each.name));
    } else if (may_be_folded) {
      if (auto spelled = names.of(each))
        overloads[spelled->name].insert("");
      else if (!looks_like_alias(each))
        overloads[name].insert("");
    }
  }
  std::vector<std::string> functions;
  for (const auto& [name, lists] : overloads)
    for (const std::string& parameters : lists)
      functions.push_back(lists.size() > 1 ? name + parameters : name);
  if (functions.size() < 2) return {};
  return functions;
}

std::string folded_name(std::vector<std::string> functions, const std::string& name,
                        const std::string& parameters) {
  const auto is_named = [&](const std::string& each) { return each == name || each == name + parameters; };
  if (const auto first = std::ranges::find_if(functions, is_named); first != functions.end())
    std::rotate(functions.begin(), first, first + 1);
  const std::size_t more = functions.size() - 2;
  return fmt::format("{} [folded with {}{}]", functions[0], functions[1],
                     more == 0 ? "" : fmt::format(" and {} more", more));
}

}  // namespace rootward
