// Finding Go's tables in an ELF file, without symbols.
#pragma once

#include "binary/elf_file.h"
#include "runtimes/go/pclntab.h"

namespace rootward::go {

// Later versions keep the table's format, but may move its inline trees.
constexpr u32 kNewestKnownMinor = 26;

bool is_go_binary(const ElfFile& elf);

// 26 for go1.26.3; 0 if the file does not say, as before Go 1.18.
u32 minor_version(const ElfFile& elf);

// Returns quickly for a file that is not a Go program. The file must outlive the result.
std::optional<Pclntab> find_pclntab(const ElfFile& elf);

}  // namespace rootward::go
