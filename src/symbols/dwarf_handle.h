// Opens libdw on sections that we have read ourselves.
#pragma once

#include <elfutils/libdw.h>

#include "binary/elf_file.h"

namespace rootward {

// When memory is short, naming gives up DWARF first. These two functions and DwarfHandle's constructor cause
// std::bad_alloc while the rest of the program still has memory to continue. libdw itself would exit.
void require_spare_memory(u64 bytes = 0);
void throw_when_out_of_memory(Dwarf* dwarf);

// For after a call that failed. Some of libdw allocates for itself, and tells no handler.
void throw_if_libdw_lacked_memory();

// The note for the user when DWARF has been given up.
std::string lack_of_memory_note(const std::string& path);

// Names, such as ".debug_info", and contents.
using DwarfSections = std::vector<std::pair<std::string_view, Bytes>>;

// Left to itself, libdw inflates every debug section with zlib, cannot read
// zstd, and maps the file unguarded. So it gets an ELF file of headers alone,
// whose sections point at the few that naming needs.
class DwarfHandle {
 public:
  explicit DwarfHandle(const ElfFile& file);
  DwarfHandle(DwarfSections sections, u16 machine);
  DwarfHandle(const DwarfHandle&) = delete;
  ~DwarfHandle();

  // Null if libdw refused the sections.
  Dwarf* get() const { return dwarf_; }

 private:
  std::string headers_;
  Elf* elf_ = nullptr;
  Dwarf* dwarf_ = nullptr;
};

}  // namespace rootward
