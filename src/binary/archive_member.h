// An ELF file that is stored uncompressed inside another file, such as a zip archive, and mapped from there.
#pragma once

#include <optional>

#include "base/bytes.h"

namespace rootward {

// Where the ELF file begins that has code in the page at `offset` of `archive`. Never 0.
std::optional<u64> find_archive_member(int archive, u64 offset);

}  // namespace rootward
