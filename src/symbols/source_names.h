// The names in the source, for languages whose symbols a C function could have too: Fortran, Ada, OCaml and
// Pascal. A symbol is rewritten only if the binary shows that it is of that language.
#pragma once

#include <set>

#include "binary/binary.h"
#include "binary/symbol_table.h"

namespace rootward {

// As far as naming tells them apart.
enum class Language : u8 { unknown, c, cxx, fortran, ada };

struct SourceName {
  std::string name;
  std::string variant{};  // As in Function.
};

// For a symbol that is known to be Ada's.
SourceName ada_source_name(std::string_view symbol);

// The binary's symbols are searched when the first symbol with a language's shape is met.
class SourceNames {
 public:
  // The binary must outlive this.
  explicit SourceNames(const Binary& binary) : binary_(binary) {}

  // `language` is what DWARF or the symbol's source file says.
  std::optional<SourceName> of(const ElfSymbol& symbol, Language language = Language::unknown);

 private:
  struct OcamlIndex {
    std::set<std::string, std::less<>> units;
    std::set<std::pair<std::string, u64>> functions;  // Symbols without their numbers, and addresses.
  };

  const SymbolTable& symbols();
  bool mentions(std::optional<bool>& known, std::string_view text);
  bool is_in_ada_unit(std::string_view symbol);
  const OcamlIndex& ocaml_index();
  std::optional<SourceName> ocaml_name(std::string_view symbol, u64 address);

  const Binary& binary_;
  std::optional<SymbolTable> symbols_;
  std::optional<bool> has_fortran_;
  std::optional<bool> has_ada_;
  std::optional<bool> has_ocaml_;
  std::optional<std::set<std::string, std::less<>>> ada_units_;
  std::optional<OcamlIndex> ocaml_;
};

// By a source file's suffix.
Language language_of_file(std::string_view file);

}  // namespace rootward
