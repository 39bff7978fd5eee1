// Opens libdw on sections that we have read ourselves.
#pragma once

#include <elfutils/libdw.h>

#include "binary/elf_file.h"

namespace rootward {

// Left to itself, libdw inflates every debug section with zlib, cannot read
// zstd, and maps the file unguarded. So it gets an ELF file of headers alone,
// whose sections point at the few that naming needs.
class DwarfHandle {
 public:
  explicit DwarfHandle(const ElfFile& file);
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
