#include "symbols/dwarf_lines.h"

#include <dwarf.h>

#include <filesystem>

#include "base/limits.h"
#include "binary/demangle.h"
#include "symbols/dwarf_attributes.h"
#include "symbols/dwarf_parameters.h"

namespace rootward {
namespace {

// The entry that stands inside the function's namespace or class.
Dwarf_Die declaration_of(Dwarf_Die die) {
  for (int step = 0; step < kMostReferences; ++step)
    if (!follow_reference(die, DW_AT_abstract_origin) && !follow_reference(die, DW_AT_specification)) break;
  return die;
}

std::string_view linkage_name(const Dwarf_Die& die) {
  const std::string_view name = text_attribute(die, DW_AT_linkage_name);
  return name.empty() ? text_attribute(die, DW_AT_MIPS_linkage_name) : name;
}

// Empty unless the entry has a name that C++, Rust or D mangled.
std::string_view mangled_name(const Dwarf_Die& die) {
  const std::string_view name = linkage_name(die);
  return looks_mangled(name) ? name : "";
}

std::string source_path(std::string_view folder, const char* name) {
  if (name == nullptr) return {};
  if (name[0] == '/' || !folder.starts_with('/')) return name;
  return std::string(folder).append("/").append(name);
}

Language language_of_unit(Dwarf_Die root) {
  // Codes from after DWARF 5, which older headers lack.
  constexpr u64 kCxx17 = 0x2a, kCxx20 = 0x2b, kC17 = 0x2c, kFortran18 = 0x2d, kAda2005 = 0x2e,
                kAda2012 = 0x2f;
  switch (number_attribute(root, DW_AT_language).value_or(0)) {
    case DW_LANG_C:
    case DW_LANG_C89:
    case DW_LANG_C99:
    case DW_LANG_C11:
    case kC17: return Language::c;
    case DW_LANG_C_plus_plus:
    case DW_LANG_C_plus_plus_03:
    case DW_LANG_C_plus_plus_11:
    case DW_LANG_C_plus_plus_14:
    case kCxx17:
    case kCxx20: return Language::cxx;
    case DW_LANG_Fortran77:
    case DW_LANG_Fortran90:
    case DW_LANG_Fortran95:
    case DW_LANG_Fortran03:
    case DW_LANG_Fortran08:
    case kFortran18: return Language::fortran;
    case DW_LANG_Ada83:
    case DW_LANG_Ada95:
    case kAda2005:
    case kAda2012: return Language::ada;
    default: return Language::unknown;
  }
}

// With link-time optimisation, a unit has functions that others describe, in any language.
Language language_of_entry(const Dwarf_Die& die, Language otherwise) {
  Dwarf_Die root;
  if (dwarf_cu_die(die.cu, &root, nullptr, nullptr, nullptr, nullptr, nullptr, nullptr) == nullptr)
    return otherwise;
  const Language language = language_of_unit(root);
  return language != Language::unknown ? language : otherwise;
}

}  // namespace

DwarfLines::DwarfLines(const Binary& binary, const ElfFile& file)
    : handle_(file), split_files_(binary, file) {
  if (handle_.get() == nullptr) return;
  if (const ElfFile* shared = binary.shared_dwarf_elf(); shared && shared_.emplace(*shared).get() != nullptr)
    dwarf_setalt(handle_.get(), shared_->get());
  index_listed_units();
}

void DwarfLines::index_listed_units() {
  Dwarf_Aranges* ranges = nullptr;
  std::size_t count = 0;
  if (dwarf_getaranges(handle_.get(), &ranges, &count) != 0) return;
  for (std::size_t index = 0; index < count; ++index) {
    Dwarf_Addr start = 0;
    Dwarf_Word size = 0;
    Dwarf_Off root = 0;
    if (dwarf_getarangeinfo(dwarf_onearange(ranges, index), &start, &size, &root) != 0) continue;
    unit_ranges_.add(start, start + size, root);
    listed_[root] = true;
  }
}

// clang lists none of its units in .debug_aranges, and may be linked with what GCC compiled.
void DwarfLines::index_other_units() {
  all_units_indexed_ = true;
  std::size_t header_size = 0;
  for (Dwarf_Off offset = 0, next = 0;
       dwarf_nextcu(handle_.get(), offset, &next, &header_size, nullptr, nullptr, nullptr) == 0 &&
       next > offset;
       offset = next) {
    const u64 root = offset + header_size;
    Dwarf_Die die;
    if (listed_.find(root) != nullptr || dwarf_offdie(handle_.get(), root, &die) == nullptr) continue;
    for_each_code_range(die, [&](u64 low, u64 high) { unit_ranges_.add(low, high, root); });
  }
}

DwarfLines::Unit* DwarfLines::unit_at(u64 address) {
  if (handle_.get() == nullptr) return nullptr;
  if (!all_units_indexed_ && !unit_ranges_.find(address)) index_other_units();
  const auto offset = unit_ranges_.find(address);
  if (!offset) return nullptr;
  if (const auto known = units_.find(*offset); known != units_.end()) return &known->second;

  Unit unit;
  if (dwarf_offdie(handle_.get(), *offset, &unit.root) == nullptr) return nullptr;
  unit.folder = own_text_attribute(unit.root, DW_AT_comp_dir);
  unit.entries = unit.root;
  open_split_unit(unit);
  unit.language = language_of_unit(unit.entries);
  return &units_.emplace(*offset, unit).first->second;
}

void DwarfLines::open_split_unit(Unit& unit) {
  const std::string_view name = SplitDwarf::file_name_of(unit.root);
  if (name.empty()) return;
  if (std::unique_ptr<SplitUnit> split = split_files_.open(unit.root, unit.folder)) {
    unit.entries = split->root();
    unit.split = split.get();
    split_units_[unit.entries.cu] = std::move(split);
  } else if (missing_split_file_.empty() && dwarf_haschildren(&unit.root) == 0) {
    // With -fsplit-dwarf-inlining, the skeleton has the inlined calls too.
    missing_split_file_ = name.substr(0, limits::kLongestPath);
  }
}

DwarfScopes& DwarfLines::scopes_of(const Dwarf_Die& die) {
  if (const auto known = scopes_.find(die.cu); known != scopes_.end()) return known->second;
  Dwarf_Die root = die;
  dwarf_cu_die(die.cu, &root, nullptr, nullptr, nullptr, nullptr, nullptr, nullptr);
  const auto split = split_units_.find(die.cu);
  return scopes_.try_emplace(die.cu, root, split != split_units_.end() ? split->second.get() : nullptr)
      .first->second;
}

// GCC gives no mangled name to a function that other files cannot call.
std::string DwarfLines::qualified_name(Dwarf_Die function) {
  std::string name(text_attribute(function, DW_AT_name));
  for (int step = 0; step < kMostReferences && !name.empty(); ++step) {
    const Dwarf_Die declaration = declaration_of(function);
    bool is_local = false;
    for (Dwarf_Die scope : scopes_of(declaration).around(declaration)) {
      const int tag = dwarf_tag(&scope);
      is_local = tag == DW_TAG_subprogram || tag == DW_TAG_inlined_subroutine;
      if (is_local)
        if (std::string outer = demangle(mangled_name(scope)); !outer.empty())
          return outer.append("::").append(name);
      std::string_view part = text_attribute(scope, DW_AT_name);
      if (part.empty() && tag == DW_TAG_namespace) part = "(anonymous namespace)";
      if (part.empty()) part = name.starts_with("operator()") ? "{lambda}" : "{unnamed type}";
      name.insert(0, "::").insert(0, part);
      function = scope;
      if (is_local) break;
    }
    if (!is_local) break;
  }
  return name;
}

// Nothing in the names of two lambdas of one function tells them apart.
std::string DwarfLines::lambda_number(const Dwarf_Die& declaration) {
  const DwarfScopes& scopes = scopes_of(declaration);
  std::vector<Dwarf_Die> around = scopes.around(declaration);
  if (around.empty() || dwarf_tag(around.data()) == DW_TAG_namespace ||
      !text_attribute(around[0], DW_AT_name).empty())
    return "";
  return "#" + std::to_string(scopes.unnamed_type_number(around[0]));
}

// dwarf_decl_file() would refuse file 0, which DWARF 5 allows. Units reach one header by
// different relative paths, so the path is made canonical.
const std::string& DwarfLines::defining_file(Dwarf_Die function, const Unit& unit) {
  Dwarf_Attribute attribute;
  Dwarf_Word number = 0;
  Dwarf_Die root = unit.root;
  Dwarf_Half version = 0;
  Dwarf_Files* files = nullptr;
  const char* name = nullptr;
  // The number counts in the table of the unit that has the attribute.
  if (dwarf_formudata(dwarf_attr_integrate(&function, DW_AT_decl_file, &attribute), &number) == 0 &&
      dwarf_cu_die(attribute.cu, &root, &version, nullptr, nullptr, nullptr, nullptr, nullptr) != nullptr) {
    if (attribute.cu == unit.entries.cu) root = unit.root;
    if ((number > 0 || version >= 5) && dwarf_getsrcfiles(&root, &files, nullptr) == 0)
      name = dwarf_filesrc(files, number, nullptr, nullptr);
  }
  const auto [path, is_new] = paths_.try_emplace(name);
  if (is_new && name != nullptr) {
    std::string_view folder = own_text_attribute(root, DW_AT_comp_dir);
    if (folder.empty()) folder = unit.folder;
    // A distribution's folders are relative too, and libdw has put the folder before the unit's own files.
    const bool has_folder = std::string_view(name).starts_with(std::string(folder) + "/");
    path->second = (std::filesystem::path(has_folder ? "" : folder) / name).lexically_normal();
  }
  return path->second;
}

const DwarfFunction& DwarfLines::function_of(Dwarf_Die die, const Unit& unit) {
  follow_reference(die, DW_AT_abstract_origin);
  const auto [entry, is_new] = functions_.try_emplace(die.addr);
  DwarfFunction& function = entry->second;
  if (!is_new) return function;
  function.file = defining_file(die, unit);
  if (function.file.empty() && dwarf_hasattr_integrate(&die, DW_AT_artificial) != 0) {
    // A lambda's body or an implicit constructor is defined where its type is.
    const Dwarf_Die declaration = declaration_of(die);
    const std::vector<Dwarf_Die> around = scopes_of(declaration).around(declaration);
    if (!around.empty()) function.file = defining_file(around[0], unit);
  }
  function.is_external = dwarf_hasattr_integrate(&die, DW_AT_external) != 0;
  function.symbol = mangled_name(die);
  if (!function.symbol.empty()) {
    function.name = demangle(function.symbol);
    function.variant = parameters_of(function.symbol);
    return function;
  }
  const std::string_view plain = text_attribute(die, DW_AT_name);
  const Language language = language_of_entry(die, unit.language);
  if (language == Language::fortran || language == Language::ada) {
    function.symbol = linkage_name(die).empty() ? plain : linkage_name(die);
    SourceName own = language == Language::ada ? ada_source_name(plain) : SourceName{qualified_name(die)};
    function.name = std::move(own.name);
    function.variant = std::move(own.variant);
    return function;
  }
  const bool is_c = unit.language == Language::c;
  function.name = is_c ? std::string(plain) : qualified_name(die);
  // Without a file, the entry is one of those that -gline-tables-only leaves, which list no parameters.
  if (is_c || function.file.empty() || (function.is_external && function.name == plain)) {
    function.symbol = plain;
    return function;
  }
  const Dwarf_Die declaration = declaration_of(die);
  function.identifier = plain.substr(0, plain.find_first_of("< "));
  function.variant = spell_parameters(declaration) + lambda_number(declaration);
  function.address = scopes_of(unit.entries).out_of_line_copy(die);
  if (int line = 0; dwarf_decl_line(&die, &line) == 0) function.line = line;
  return function;
}

// A rebuild overwrites .dwo files. What was read from one since then is dropped.
template <class Read>
auto DwarfLines::read_guarded(u64 address, Read read) {
  Unit* unit = unit_at(address);
  if (unit == nullptr) return decltype(read(*unit)){};
  auto answer = read(*unit);
  if (unit->split == nullptr || !unit->split->changed()) return answer;
  unit->split = nullptr;
  unit->entries = unit->root;
  if (missing_split_file_.empty()) missing_split_file_ = SplitDwarf::file_name_of(unit->root);
  return read(*unit);
}

const DwarfFunction* DwarfLines::function_at(u64 address) {
  return read_guarded(address, [&](const Unit& unit) -> const DwarfFunction* {
    const auto die = scopes_of(unit.entries).function_at(address);
    return die ? &function_of(*die, unit) : nullptr;
  });
}

Language DwarfLines::language_at(u64 address) {
  return read_guarded(address, [&](const Unit& unit) {
    const auto die = scopes_of(unit.entries).function_at(address);
    return die ? language_of_entry(declaration_of(*die), unit.language) : unit.language;
  });
}

std::vector<DwarfLines::Line> DwarfLines::lines_at(u64 address) {
  return read_guarded(address, [&](Unit& unit) { return read_lines(unit, address); });
}

std::vector<DwarfLines::Line> DwarfLines::read_lines(Unit& unit, u64 address) {
  const std::vector<Dwarf_Die> functions = scopes_of(unit.entries).functions_at(address);
  std::vector<Line> lines(1);

  // Each inlined call says where its caller stands; the line table, where the last one does.
  Dwarf_Files* files = nullptr;
  if (functions.size() > 1) dwarf_getsrcfiles(&unit.root, &files, nullptr);
  for (std::size_t index = 1; index < functions.size(); ++index) {
    const Dwarf_Die& call = functions[index];
    if (const auto file = number_attribute(call, DW_AT_call_file))
      lines.back().file = source_path(unit.folder, dwarf_filesrc(files, *file, nullptr, nullptr));
    lines.back().line = number_attribute(call, DW_AT_call_line).value_or(0);
    const DwarfFunction& function = function_of(call, unit);
    // The name is in a dwz file that is missing. The caller's line is still right.
    if (function.name.empty()) return lines;
    lines.push_back({&function});
  }
  Dwarf_Line* row = dwarf_getsrc_die(&unit.root, address);
  if (row == nullptr) throw_if_libdw_lacked_memory();
  if (int number = 0; dwarf_lineno(row, &number) == 0) {
    lines.back().file = source_path(unit.folder, dwarf_linesrc(row, nullptr, nullptr));
    lines.back().line = std::max(number, 0);
  }
  return lines;
}

}  // namespace rootward
