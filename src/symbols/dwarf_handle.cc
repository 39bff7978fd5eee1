#include "symbols/dwarf_handle.h"

#include <bit>
#include <new>

#include "os/memory_limit.h"

namespace rootward {
namespace {

constexpr std::string_view kNeededSections[] = {
    ".debug_info",   ".debug_abbrev",   ".debug_aranges", ".debug_line",        ".debug_line_str",
    ".debug_ranges", ".debug_rnglists", ".debug_str",     ".debug_str_offsets", ".debug_addr",
};

// An ELF file whose sections, from number 1, have these names and one byte each.
std::string elf_of_headers(std::vector<std::string_view> names, u16 machine) {
  names.emplace_back(".shstrtab");
  std::vector<Elf64_Shdr> sections(1);
  std::string strings(1, '\0');
  for (const std::string_view name : names) {
    sections.push_back({.sh_name = static_cast<u32>(strings.size()), .sh_type = SHT_PROGBITS, .sh_size = 1});
    strings.append(name).push_back('\0');
  }
  sections.back().sh_type = SHT_STRTAB;
  sections.back().sh_offset = sizeof(Elf64_Ehdr) + sections.size() * sizeof(Elf64_Shdr);
  sections.back().sh_size = strings.size();

  constexpr u8 kOrder = std::endian::native == std::endian::little ? ELFDATA2LSB : ELFDATA2MSB;
  std::string image;
  append_raw(image,
             Elf64_Ehdr{.e_ident = {ELFMAG0, ELFMAG1, ELFMAG2, ELFMAG3, ELFCLASS64, kOrder, EV_CURRENT},
                        .e_type = ET_DYN,
                        .e_machine = machine,
                        .e_version = EV_CURRENT,
                        .e_shoff = sizeof(Elf64_Ehdr),
                        .e_ehsize = sizeof(Elf64_Ehdr),
                        .e_shentsize = sizeof(Elf64_Shdr),
                        .e_shnum = static_cast<u16>(sections.size()),
                        .e_shstrndx = static_cast<u16>(sections.size() - 1)});
  for (const Elf64_Shdr& section : sections) append_raw(image, section);
  return image + strings;
}

DwarfSections needed_sections_of(const ElfFile& file) {
  if (file.is_swapped()) return {};
  u64 size = 0;
  for (const std::string_view name : kNeededSections) size += file.memory_to_read(name);
  require_spare_memory(size);
  DwarfSections sections;
  for (const std::string_view name : kNeededSections) sections.emplace_back(name, file.section(name).bytes);
  return sections;
}

__attribute__((noreturn)) void throw_bad_alloc() { throw std::bad_alloc(); }

}  // namespace

void require_spare_memory(u64 bytes) {
  if (!has_spare_memory(bytes)) throw_bad_alloc();
}

void throw_when_out_of_memory(Dwarf* dwarf) { dwarf_new_oom_handler(dwarf, throw_bad_alloc); }

// Its error numbers are not public, and we set no locale that would translate its messages.
void throw_if_libdw_lacked_memory() {
  if (std::string_view(dwarf_errmsg(-1)) == "out of memory") throw_bad_alloc();
}

std::string lack_of_memory_note(const std::string& path) {
  return "There was not enough memory to read the DWARF of " + path +
         ", so its frames lack lines and inline frames. Raise the memory limit.";
}

DwarfHandle::DwarfHandle(const ElfFile& file) : DwarfHandle(needed_sections_of(file), file.machine()) {}

DwarfHandle::DwarfHandle(DwarfSections sections, u16 machine) {
  std::erase_if(sections, [](const auto& section) { return section.second.empty(); });
  std::vector<std::string_view> names;
  for (const auto& section : sections) names.push_back(section.first);
  headers_ = elf_of_headers(names, machine);

  elf_version(EV_CURRENT);
  elf_ = elf_memory(headers_.data(), headers_.size());
  for (std::size_t index = 0; index < names.size(); ++index) {
    Elf_Data* data = elf_getdata(elf_getscn(elf_, index + 1), nullptr);
    if (data == nullptr) return;
    const Bytes bytes = sections[index].second;
    data->d_buf = const_cast<u8*>(bytes.data());
    data->d_size = bytes.size();
  }
  dwarf_ = dwarf_begin_elf(elf_, DWARF_C_READ, nullptr);
  if (dwarf_ != nullptr) throw_when_out_of_memory(dwarf_);
}

DwarfHandle::~DwarfHandle() {
  dwarf_end(dwarf_);
  elf_end(elf_);
}

}  // namespace rootward
