#include "symbols/dwarf_lines.h"

#include <dwarf.h>
#include <fcntl.h>

#include <filesystem>

#include "binary/demangle.h"
#include "binary/guarded_open.h"
#include "binary/mapped_file.h"
#include "symbols/dwarf_attributes.h"
#include "symbols/dwarf_parameters.h"

namespace rootward {
namespace {

// For a unit's root, where dwarf_attr_integrate() would go and open a .dwo file.
std::string_view own_text_attribute(Dwarf_Die die, unsigned name) {
  Dwarf_Attribute attribute;
  return dwarf_attr(&die, name, &attribute) != nullptr ? text_attribute(die, name) : "";
}

// The entry that stands inside the function's namespace or class.
Dwarf_Die declaration_of(Dwarf_Die die) {
  for (int step = 0; step < kMostReferences; ++step)
    if (!follow_reference(die, DW_AT_abstract_origin) && !follow_reference(die, DW_AT_specification)) break;
  return die;
}

// Empty unless the entry has a name that C++ or Rust mangled.
std::string_view mangled_name(const Dwarf_Die& die) {
  std::string_view name = text_attribute(die, DW_AT_linkage_name);
  if (name.empty()) name = text_attribute(die, DW_AT_MIPS_linkage_name);
  return name.starts_with("_Z") || name.starts_with("_R") ? name : "";
}

std::string source_path(std::string_view folder, const char* name) {
  if (name == nullptr) return {};
  if (name[0] == '/' || !folder.starts_with('/')) return name;
  return std::string(folder).append("/").append(name);
}

// The unit in a .dwo file that a skeleton stands for. libdw checks its id, but would wait on a FIFO.
std::optional<Dwarf_Die> split_unit_of(const Dwarf_Die& root, std::string_view folder) {
  std::string name(own_text_attribute(root, DW_AT_dwo_name));
  if (name.empty()) name = own_text_attribute(root, DW_AT_GNU_dwo_name);
  Dwarf_Die split = {};
  const std::string path = source_path(folder, name.c_str());
  if (name.empty() ||
      !open_if_answering({path, AT_FDCWD, *RemoteMounts::own()}, [&] { return open_regular_file(path); }) ||
      dwarf_cu_info(root.cu, nullptr, nullptr, nullptr, &split, nullptr, nullptr, nullptr) != 0 ||
      split.addr == nullptr)
    return std::nullopt;
  throw_when_out_of_memory(dwarf_cu_getdwarf(split.cu));
  return split;
}

}  // namespace

DwarfLines::DwarfLines(const ElfFile& file, const ElfFile* shared, bool opens_split_units)
    : handle_(file), opens_split_units_(opens_split_units) {
  if (handle_.get() == nullptr) return;
  if (shared != nullptr && shared_.emplace(*shared).get() != nullptr)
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
  unit.entries = opens_split_units_ ? split_unit_of(unit.root, unit.folder).value_or(unit.root) : unit.root;
  const u64 language = number_attribute(unit.entries, DW_AT_language).value_or(0);
  unit.is_c =
      language == DW_LANG_C || language == DW_LANG_C89 || language == DW_LANG_C99 || language == DW_LANG_C11;
  return &units_.emplace(*offset, unit).first->second;
}

DwarfScopes& DwarfLines::scopes_of(const Dwarf_Die& die) {
  Dwarf_Die root = die;
  dwarf_cu_die(die.cu, &root, nullptr, nullptr, nullptr, nullptr, nullptr, nullptr);
  return scopes_.try_emplace(die.cu, root).first->second;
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
  function.name = unit.is_c ? std::string(plain) : qualified_name(die);
  // Without a file, the entry is one of those that -gline-tables-only leaves, which list no parameters.
  if (unit.is_c || function.file.empty() || (function.is_external && function.name == plain)) {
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

// libdw maps .dwo files itself, and a rebuild cuts them short.
template <class Read>
auto DwarfLines::read_guarded(Read read) {
  const ForeignMappings split_files;
  auto answer = read();
  if (!split_files.were_cut()) return answer;
  opens_split_units_ = false;
  units_.clear();
  return read();
}

const DwarfFunction* DwarfLines::function_at(u64 address) {
  return read_guarded([&]() -> const DwarfFunction* {
    const Unit* unit = unit_at(address);
    const auto die = unit != nullptr ? scopes_of(unit->entries).function_at(address) : std::nullopt;
    return die ? &function_of(*die, *unit) : nullptr;
  });
}

std::vector<DwarfLines::Line> DwarfLines::lines_at(u64 address) {
  return read_guarded([&] { return read_lines(address); });
}

std::vector<DwarfLines::Line> DwarfLines::read_lines(u64 address) {
  Unit* unit = unit_at(address);
  if (unit == nullptr) return {};
  const std::vector<Dwarf_Die> functions = scopes_of(unit->entries).functions_at(address);
  std::vector<Line> lines(1);

  // Each inlined call says where its caller stands; the line table, where the last one does.
  Dwarf_Files* files = nullptr;
  if (functions.size() > 1) dwarf_getsrcfiles(&unit->root, &files, nullptr);
  for (std::size_t index = 1; index < functions.size(); ++index) {
    const Dwarf_Die& call = functions[index];
    if (const auto file = number_attribute(call, DW_AT_call_file))
      lines.back().file = source_path(unit->folder, dwarf_filesrc(files, *file, nullptr, nullptr));
    lines.back().line = number_attribute(call, DW_AT_call_line).value_or(0);
    const DwarfFunction& function = function_of(call, *unit);
    // The name is in a dwz file that is missing. The caller's line is still right.
    if (function.name.empty()) return lines;
    lines.push_back({&function});
  }
  Dwarf_Line* row = dwarf_getsrc_die(&unit->root, address);
  if (row == nullptr) throw_if_libdw_lacked_memory();
  if (int number = 0; dwarf_lineno(row, &number) == 0) {
    lines.back().file = source_path(unit->folder, dwarf_linesrc(row, nullptr, nullptr));
    lines.back().line = std::max(number, 0);
  }
  return lines;
}

}  // namespace rootward
