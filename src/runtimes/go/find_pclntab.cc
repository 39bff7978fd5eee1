#include "runtimes/go/find_pclntab.h"

#include <elf.h>

#include <charconv>

#include "base/byte_reader.h"
#include "base/limits.h"

namespace rootward::go {
namespace {

// The first words of runtime.moduledata, the linker's description of the
// binary. It starts with a pointer to the table.
using ModuleWords = std::array<u64, 41>;
enum ModuleWord : std::size_t { kTable = 0, kNames = 1, kText = 22, kDataIn118 = 38, kData = 40 };

// Calls visit(place, value) for each pointer that the dynamic loader fills in.
// Some linkers leave zeros in their places.
template <class Visit>
void for_each_relocated_pointer(const ElfFile& elf, Visit visit) {
  u64 left = limits::kLargestSection;  // For all of them, since they may overlap.
  for (const ElfFile::SectionHeader& header : elf.section_headers()) {
    if (header.type != SHT_RELA || (header.flags & SHF_COMPRESSED) != 0 || header.size > left) continue;
    left -= header.size;
    for (Bytes rest = elf.content(header); rest.size() >= sizeof(Elf64_Rela);
         rest = rest.subspan(sizeof(Elf64_Rela))) {
      const auto entry = load<Elf64_Rela>(rest.data());
      if (ELF64_R_SYM(entry.r_info) == 0) visit(entry.r_offset, static_cast<u64>(entry.r_addend));
    }
  }
}

// Calls accept(address) at each aligned occurrence of `pattern`, until it says yes.
template <class Accept>
bool search_section(const ElfFile::Section& section, std::string_view pattern, Accept accept) {
  const std::string_view text = as_text(section.bytes);
  constexpr int kMostTries = 1 << 16;
  int tries = 0;
  for (std::size_t at = text.find(pattern); at != text.npos && ++tries <= kMostTries;
       at = text.find(pattern, at + 1))
    if ((section.address + at) % 8 == 0 && accept(section.address + at)) return true;
  return false;
}

u64 table_address(const ElfFile& elf) {
  for (const std::string_view name : {".gopclntab", ".data.rel.ro.gopclntab"})
    if (const ElfFile::SectionHeader* header = elf.find_section(name)) return header->address;
  // Until Go 1.26, an external linker merges a position-independent binary's table into this section.
  u64 found = 0;
  const auto accept = [&](u64 address) {
    if (Pclntab::parse(elf.bytes_at(address), 0, {})) found = address;
    return found != 0;
  };
  const ElfFile::Section merged = elf.section(".data.rel.ro");
  if (!search_section(merged, "\xf1\xff\xff\xff", accept)) search_section(merged, "\xf0\xff\xff\xff", accept);
  return found;
}

std::optional<ModuleWords> find_module(const ElfFile& elf, u64 table) {
  const u64 names = table + load<u64>(elf.bytes_at(table).data() + 32);
  ModuleWords words{};
  const auto is_module = [&] { return words[kTable] == table && words[kNames] == names; };
  const auto read_in_place = [&](u64 address) {
    const Bytes bytes = elf.bytes_at(address);
    if (bytes.size() < sizeof words) return false;
    words = load<ModuleWords>(bytes.data());
    return is_module();
  };
  std::string pointer;
  append_raw(pointer, table);
  for (const std::string_view name : {".go.module", ".noptrdata"})
    if (search_section(elf.section(name), pointer, read_in_place)) return words;

  u64 module = 0;
  for_each_relocated_pointer(elf, [&](u64 place, u64 value) {
    if (value == table && module == 0) module = place;
  });
  words = {};
  for_each_relocated_pointer(elf, [&](u64 place, u64 value) {
    if (place - module < sizeof words) words[(place - module) / 8] = value;
  });
  return is_module() ? std::optional(words) : std::nullopt;
}

}  // namespace

bool is_go_binary(const ElfFile& elf) {
  return elf.find_section(".go.buildinfo") != nullptr || elf.find_section(".gopclntab") != nullptr;
}

u32 minor_version(const ElfFile& elf) {
  constexpr u8 kStringsFollow = 2;
  ByteReader reader(elf.section(".go.buildinfo").bytes);
  reader.seek(15);
  if ((reader.read<u8>() & kStringsFollow) == 0) return 0;
  reader.seek(32);
  const std::string_view version = as_text(reader.take(reader.uleb()));
  const std::size_t start = version.find("go1.");
  u32 minor = 0;
  if (start != version.npos)
    std::from_chars(version.data() + start + 4, version.data() + version.size(), minor);
  return minor;
}

std::optional<Pclntab> find_pclntab(const ElfFile& elf) {
  if (!is_go_binary(elf)) return std::nullopt;
  const u64 address = table_address(elf);
  const Bytes table = elf.bytes_at(address);
  if (!Pclntab::has_header(table)) return std::nullopt;
  const std::optional<ModuleWords> module = find_module(elf, address);
  if (!module) return std::nullopt;

  const u32 minor = minor_version(elf);
  Bytes function_data;
  if (minor != 0 && minor <= kNewestKnownMinor)
    function_data = elf.bytes_at((*module)[minor < 20 ? kDataIn118 : kData]);
  const std::optional<Pclntab> result = Pclntab::parse(table, (*module)[kText], function_data);
  // The word before the start of the text is the end of the last function.
  const std::optional<Function> last = result ? result->function(result->function_count() - 1) : std::nullopt;
  return last && last->end == (*module)[kText - 1] ? result : std::nullopt;
}

}  // namespace rootward::go
