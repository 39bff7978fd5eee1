#include "symbols/native_functions.h"

#include "binary/demangle.h"
#include "symbols/dwarf_handle.h"
#include "symbols/folded_functions.h"

namespace rootward {

std::vector<FrameDescription::Line> NativeFunctions::lines_at(u64 address,
                                                              const std::optional<ElfSymbol>& symbol,
                                                              bool reads_dwarf) {
  try {
    return look_up(address, symbol, reads_dwarf);
  } catch (const std::bad_alloc&) {
    // The identity that was being worked out may be in its table half done.
    by_entry_.clear();
    dwarf_.reset();
    lacked_memory_ = true;
    return look_up(address, symbol, false);
  }
}

std::vector<FrameDescription::Line> NativeFunctions::look_up(u64 address,
                                                             const std::optional<ElfSymbol>& symbol,
                                                             bool reads_dwarf) {
  if (reads_dwarf && !std::exchange(looked_for_dwarf_, true)) {
    dwarf_elf_ = binary_.dwarf_elf();
    if (dwarf_elf_ != nullptr) dwarf_.emplace(binary_, *dwarf_elf_);
  }
  std::vector<DwarfLines::Line> found;
  if (dwarf_) {
    require_spare_memory();
    found = dwarf_->lines_at(address);
  }
  if (found.empty()) found.emplace_back();
  if (!symbol && dwarf_) found[0].function = dwarf_->function_at(address);

  const Identity unnamed;
  std::vector<FrameDescription::Line> lines;
  lines.reserve(found.size());
  for (DwarfLines::Line& line : found) {
    const Identity& function = line.function != nullptr ? identity_of(*line.function)
                               : symbol                 ? identity_of(*symbol)
                                                        : unnamed;
    lines.push_back({function.name, std::move(line.file), line.line, function.variant, function.file});
  }
  return lines;
}

const std::string& NativeFunctions::external_file(std::string_view symbol, const std::string& file) {
  return external_files_.try_emplace(std::string(symbol), file).first->second;
}

const NativeFunctions::Identity& NativeFunctions::identity_of(const ElfSymbol& symbol) {
  const Identity*& identity = by_symbol_[{symbol.address, symbol.size}];
  if (identity != nullptr) return *identity;
  Identity own = work_out_identity(symbol);
  const auto is_static = [this](const ElfSymbol& each) { return !origin_of(each).file.empty(); };
  if (auto folded = folded_functions(binary_, source_names_, symbol, is_static); !folded.empty()) {
    // The lines and inlined calls are those of the function that DWARF has there, so that one comes first.
    if (const DwarfFunction* described = dwarf_ ? dwarf_->function_at(symbol.address) : nullptr)
      own = identity_of(*described);
    own.name = folded_name(std::move(folded), own.name, own.variant);
    has_met_folded_ = true;
  }
  identity = &of_symbols_.emplace_back(std::move(own));
  return *identity;
}

StaticFunctions::Origin NativeFunctions::origin_of(const ElfSymbol& symbol) {
  if (!may_be_static(symbol.name)) return {};
  if (!statics_) statics_.emplace(binary_);
  return statics_->origin_of(symbol);
}

std::string NativeFunctions::name_of(const ElfSymbol& symbol) {
  std::optional<SourceName> spelled = source_names_.of(symbol);
  return spelled ? std::move(spelled->name) : demangle(symbol.name);
}

NativeFunctions::Identity NativeFunctions::work_out_identity(const ElfSymbol& symbol) {
  const DwarfFunction* described = dwarf_ ? dwarf_->function_at(symbol.address) : nullptr;
  const bool is_described = described != nullptr && !described->file.empty();
  if (is_described && described->symbol == without_clone_suffixes(symbol.name) &&
      described->name.find("_MOD_") == std::string::npos)
    return identity_of(*described);
  const Language language = dwarf_ ? dwarf_->language_at(symbol.address) : Language::unknown;
  if (!is_described) return identity_by_symbol_alone(symbol, language);

  // The symbol is an alias, or one that DWARF does not spell. It has the better name, except in languages
  // where DWARF alone knows the procedure that a nested one lies in.
  const Identity& identity = identity_of(*described);
  if (auto spelled = source_names_.of(symbol, language))
    return {std::move(spelled->name), std::move(spelled->variant), identity.file};
  std::string name = demangle(symbol.name);
  if (name == identity.name || language == Language::fortran || language == Language::ada) return identity;
  return {std::move(name), parameters_of(symbol.name), identity.file};
}

NativeFunctions::Identity NativeFunctions::identity_by_symbol_alone(const ElfSymbol& symbol,
                                                                    Language language) {
  const StaticFunctions::Origin origin = origin_of(symbol);
  if (language == Language::unknown) language = language_of_file(origin.file);
  std::optional<SourceName> spelled = source_names_.of(symbol, language);
  if (!spelled) spelled = {demangle(symbol.name), parameters_of(symbol.name)};
  Identity identity{std::move(spelled->name), std::move(spelled->variant), std::string(origin.file)};
  if (origin.ordinal != 0) identity.variant += "#" + std::to_string(origin.ordinal);
  if (dwarf_ && origin.ordinal == 0 && origin.file.empty())
    identity.file = external_file(without_clone_suffixes(symbol.name), "");
  return identity;
}

const NativeFunctions::Identity& NativeFunctions::identity_of(const DwarfFunction& function) {
  const auto [entry, is_new] = by_entry_.try_emplace(&function);
  Identity& identity = entry->second;
  if (!is_new) return identity;
  identity = {function.name, function.variant, function.file};
  if (!function.symbol.empty()) {
    if (function.is_external) identity.file = external_file(function.symbol, function.file);
    return identity;
  }

  // GCC gives no mangled name to a C++ function that other files cannot call. The symbol of a copy that
  // was not inlined has one, unless the linker folded that copy into another function.
  const auto symbol = function.address ? binary_.function_at(*function.address) : std::nullopt;
  if (symbol && symbol->name.starts_with("_Z") && dwarf_->function_at(symbol->address) == &function) {
    if (std::string name = demangle(symbol->name); name.find(function.identifier) != name.npos)
      identity = {std::move(name), parameters_of(symbol->name), function.file};
  }
  const std::tuple definition(function.line, function.name, function.variant, function.file);
  const auto [first, is_first] = by_definition_.try_emplace(definition, identity);
  // Two symbols with different parameters are overloads, however alike DWARF spells them.
  if (!is_first && !(symbol && first->second.variant != function.variant)) identity = first->second;
  return identity;
}

}  // namespace rootward
