#include "symbols/source_names.h"

#include <elf.h>

#include <algorithm>

#include "base/limits.h"
#include "base/text.h"
#include "binary/demangle.h"

namespace rootward {
namespace {

constexpr std::size_t kNowhere = std::string_view::npos;

// Calls visit(symbol) for each, until their names come to more than any real table has.
template <class Visit>
void for_each_symbol(const SymbolTable& table, Visit visit) {
  u64 bytes = 0;
  for (std::size_t index = 0; index < table.size() && bytes < 256 * limits::kMiB; ++index) {
    const ElfSymbol symbol = table[index];
    bytes += symbol.name.size();
    visit(symbol);
  }
}

bool remove_ending(std::string_view& text, std::string_view ending) {
  if (!text.ends_with(ending)) return false;
  text.remove_suffix(ending.size());
  return true;
}

// Removes `separator` and a number from the end, and gives the number.
std::string_view remove_number(std::string_view& text, std::string_view separator) {
  std::string_view stem = text.substr(0, text.find_last_not_of("0123456789") + 1);
  const std::string_view number = text.substr(stem.size());
  if (number.empty() || !remove_ending(stem, separator)) return {};
  text = stem;
  return number;
}

std::string with_replaced(std::string_view text, std::string_view old, std::string_view with) {
  std::string result;
  for (std::size_t at = 0; (at = text.find(old)) != kNowhere; text.remove_prefix(at + old.size()))
    result.append(text.substr(0, at)).append(with);
  return result.append(text);
}

// "__solver_MOD_relax". gfortran writes the names themselves in lower case.
std::optional<SourceName> fortran_name(std::string_view symbol) {
  constexpr std::string_view kModule = "_MOD_";
  const std::size_t middle = symbol.find(kModule);
  if (!symbol.starts_with("__") || middle == kNowhere || middle < 3 || symbol[2] < 'a') return std::nullopt;
  // A submodule follows its parent after a dot.
  return SourceName{with_replaced(symbol.substr(2, middle - 2), ".", "::")
                        .append("::")
                        .append(symbol.substr(middle + kModule.size()))};
}

// "UNIT$_$CLASS_$__$$_METHOD$TYPE$TYPE$$RESULT". A program's name follows "P$".
std::optional<SourceName> pascal_name(std::string_view symbol) {
  constexpr std::string_view kOwner = "_$$_";
  const std::size_t middle = symbol.find(kOwner);
  if (middle == kNowhere) return std::nullopt;
  const std::string_view own = symbol.substr(middle + kOwner.size());
  std::string_view owners = symbol.substr(0, middle);
  if (owners.starts_with("P$")) owners.remove_prefix(2);
  SourceName result;
  // An enclosing procedure has its parameters too.
  const std::string scopes = with_replaced(with_replaced(owners, "$_$", "."), "_$_", ".");
  for (const std::string_view scope : split(scopes, '.'))
    result.name.append(scope.substr(0, scope.find('$', 1))).append(".");
  const std::size_t parameters = std::min(own.find('$', 1), own.size());
  result.name.append(own.substr(0, parameters));
  const std::string_view types = own.substr(parameters, own.find("$$", parameters) - parameters);
  result.variant = "(" + with_replaced(types.substr(types.empty() ? 0 : 1), "$", ", ") + ")";
  return result;
}

// What stands between an OCaml unit and a name in it: "__" up to version 5.0, then "." or "$".
constexpr std::string_view kOcamlSeparators[] = {"__", ".", "$"};

// Other characters than letters and digits are written as "$2b", or as "$$2b".
std::string without_ocaml_escapes(std::string_view text) {
  std::string plain;
  while (!text.empty()) {
    const std::size_t dollars = text.starts_with("$$") ? 2 : 1;
    const auto code = text[0] == '$' && text.size() >= dollars + 2
                          ? parse_unsigned(text.substr(dollars, 2), 16)
                          : std::nullopt;
    plain.push_back(code ? static_cast<char>(*code) : text[0]);
    text.remove_prefix(code ? dollars + 2 : 1);
  }
  return plain;
}

// Programs write List for Stdlib__List, and dune wraps a program's own modules likewise.
std::string ocaml_module_name(std::string_view unit) {
  for (const std::string_view wrapper : {"Stdlib__", "Dune__exe__"})
    if (unit.starts_with(wrapper) && unit != wrapper) unit.remove_prefix(wrapper.size());
  return with_replaced(unit, "__", ".");
}

}  // namespace

Language language_of_file(std::string_view file) {
  const std::string_view suffix = file.substr(std::min(file.rfind('.'), file.size()));
  if (suffix == ".c") return Language::c;
  if (suffix == ".cc" || suffix == ".cpp" || suffix == ".cxx") return Language::cxx;
  return suffix == ".adb" || suffix == ".ads" ? Language::ada : Language::unknown;
}

// GNAT numbers overloads with "__2", and GCC nested subprograms with ".2".
SourceName ada_source_name(std::string_view symbol) {
  symbol = without_clone_suffixes(symbol);
  remove_number(symbol, ".");
  const std::string_view overload = remove_number(symbol, "__");
  return {demangle_ada(symbol).value_or(with_replaced(symbol, "__", ".")),
          overload.empty() ? "" : "#" + std::string(overload)};
}

const SymbolTable& SourceNames::symbols() {
  if (symbols_) return *symbols_;
  const ElfFile* file =
      binary_.elf()->find_section(".symtab") != nullptr ? binary_.elf() : binary_.debug_elf();
  return file != nullptr && file->find_section(".symtab") != nullptr
             ? symbols_.emplace(*file, SHT_SYMTAB)
             : symbols_.emplace(*binary_.elf(), SHT_DYNSYM);
}

bool SourceNames::mentions(std::optional<bool>& known, std::string_view text) {
  if (!known) known = symbols().mentions(text);
  return *known;
}

// A library unit has a counter "UNIT_E", and the binder gives it the checksums "UNITB" and "UNITS".
bool SourceNames::is_in_ada_unit(std::string_view symbol) {
  if (!mentions(has_ada_, "__gnat_")) return false;
  if (!ada_units_) {
    ada_units_ = {"ada", "gnat", "interfaces", "system"};
    for_each_symbol(symbols(), [this](ElfSymbol other) {
      if (other.type == STT_OBJECT && other.size <= 4 &&
          (remove_ending(other.name, "_E") || remove_ending(other.name, "B") ||
           remove_ending(other.name, "S")))
        ada_units_->emplace(other.name.substr(0, other.name.find("__")));
    });
  }
  return symbol.starts_with("_ada_") || ada_units_->contains(symbol.substr(0, symbol.find("__")));
}

const SourceNames::OcamlIndex& SourceNames::ocaml_index() {
  if (ocaml_) return *ocaml_;
  OcamlIndex& index = ocaml_.emplace();
  for_each_symbol(symbols(), [&](ElfSymbol symbol) {
    if (!symbol.name.starts_with("caml")) return;
    if (remove_ending(symbol.name, "code_begin")) {
      for (const std::string_view separator : kOcamlSeparators)
        if (std::string_view unit = symbol.name; remove_ending(unit, separator)) index.units.emplace(unit);
    } else if (symbol.type == STT_FUNC && !remove_number(symbol.name, "_").empty()) {
      index.functions.emplace(symbol.name, symbol.address);
    }
  });
  return index;
}

// "camlStdlib__List.map_123". The number changes with every edit, so namesakes are counted instead.
std::optional<SourceName> SourceNames::ocaml_name(std::string_view symbol, u64 address) {
  constexpr std::string_view kPrefix = "caml";
  if (!symbol.starts_with(kPrefix) || symbol.starts_with("caml_") || symbol.size() > limits::kLongestPath ||
      !mentions(has_ocaml_, "code_begin"))
    return std::nullopt;
  const OcamlIndex& index = ocaml_index();
  remove_number(symbol, "_");
  for (std::size_t end = symbol.size(); end-- > kPrefix.size();) {
    for (const std::string_view separator : kOcamlSeparators) {
      if (!symbol.substr(end).starts_with(separator) || !index.units.contains(symbol.substr(0, end)))
        continue;
      SourceName result{ocaml_module_name(symbol.substr(kPrefix.size(), end - kPrefix.size())) + "." +
                        without_ocaml_escapes(symbol.substr(end + separator.size()))};
      const std::string stem(symbol);
      const auto first = index.functions.lower_bound({stem, 0});
      const auto earlier = std::distance(first, index.functions.lower_bound({stem, address}));
      if (earlier != 0) result.variant = "#" + std::to_string(earlier + 1);
      return result;
    }
  }
  return std::nullopt;
}

std::optional<SourceName> SourceNames::of(const ElfSymbol& symbol, Language language) {
  const std::string_view name = without_clone_suffixes(symbol.name);
  if (language == Language::c || language == Language::cxx || name.starts_with("_Z") ||
      name.starts_with("_R"))
    return std::nullopt;
  if (auto fortran = fortran_name(name);
      fortran && (language == Language::fortran || mentions(has_fortran_, "_gfortran_")))
    return fortran;
  if (auto pascal = pascal_name(name); pascal && binary_.elf()->find_section(".fpcdata") != nullptr)
    return pascal;
  if (auto ocaml = ocaml_name(name, symbol.address)) return ocaml;
  const bool looks_like_ada =
      name.starts_with("_ada_") || (!name.starts_with('_') && name.find("__") != kNowhere);
  if (looks_like_ada && (language == Language::ada || is_in_ada_unit(name))) return ada_source_name(name);
  return std::nullopt;
}

}  // namespace rootward
