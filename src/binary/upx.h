// Programs that UPX has packed. The packed file holds the whole original, with its symbols and DWARF.
#pragma once

#include "binary/elf_file.h"

namespace rootward {

// The original file. Null if `packed` is no such program, or is damaged, or uses a method that we lack.
std::unique_ptr<ElfFile> unpack_upx(const ElfFile& packed);

}  // namespace rootward
