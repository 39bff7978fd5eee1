// Gives a native function one name, file and variant, at each of its addresses and wherever it is inlined.
#pragma once

#include <deque>
#include <map>

#include "symbols/dwarf_lines.h"
#include "symbols/static_functions.h"

namespace rootward {

// For one binary whose file was found, which must outlive this.
class NativeFunctions {
 public:
  explicit NativeFunctions(const Binary& binary) : binary_(binary), source_names_(binary) {}

  // The real function first, which is unnamed if neither `symbol` nor DWARF names it.
  std::vector<FrameDescription::Line> lines_at(u64 address, const std::optional<ElfSymbol>& symbol,
                                               bool reads_dwarf);

  // The file whose DWARF is in use, or null.
  const ElfFile* dwarf_elf() const { return dwarf_ ? dwarf_elf_ : nullptr; }

  // For a symbol that has no code of its own here, such as the target of a stub.
  std::string name_of(const ElfSymbol& symbol);

  // As in DwarfLines.
  std::string_view missing_split_file() const {
    return dwarf_ ? std::string_view(dwarf_->missing_split_file()) : "";
  }

  // Whether any function so far was one of several with the same code.
  bool has_met_folded() const { return has_met_folded_; }

  // Whether it gave up on DWARF for want of memory.
  bool lacked_memory() const { return lacked_memory_; }

 private:
  struct Identity {
    std::string name;
    std::string variant{};
    std::string file{};
  };

  std::vector<FrameDescription::Line> look_up(u64 address, const std::optional<ElfSymbol>& symbol,
                                              bool reads_dwarf);
  const Identity& identity_of(const ElfSymbol& symbol);
  StaticFunctions::Origin origin_of(const ElfSymbol& symbol);
  Identity work_out_identity(const ElfSymbol& symbol);
  Identity identity_by_symbol_alone(const ElfSymbol& symbol, Language language);
  const Identity& identity_of(const DwarfFunction& function);
  const std::string& external_file(std::string_view symbol, const std::string& file);

  const Binary& binary_;
  SourceNames source_names_;
  bool has_met_folded_ = false;
  bool looked_for_dwarf_ = false;
  bool lacked_memory_ = false;
  const ElfFile* dwarf_elf_ = nullptr;
  std::optional<DwarfLines> dwarf_;
  std::optional<StaticFunctions> statics_;
  HashMap<std::array<u64, 2>, const Identity*> by_symbol_;  // By its address and size.
  std::deque<Identity> of_symbols_;
  std::unordered_map<const DwarfFunction*, Identity> by_entry_;

  // Each unit describes a header's functions anew, or not at all. The first description holds.
  std::unordered_map<std::string, std::string> external_files_;
  std::map<std::tuple<u32, std::string, std::string, std::string>, Identity> by_definition_;
};

}  // namespace rootward
