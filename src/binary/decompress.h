// The compression formats found in ELF files.
#pragma once

#include <memory>
#include <optional>

#include "base/bytes.h"

namespace rootward {

enum class SectionCompression : u8 { zlib, zstd };

// Null unless `input` holds exactly `size` bytes. A NUL follows them.
std::unique_ptr<u8[]> decompress_section(SectionCompression format, Bytes input, u64 size);

std::optional<std::string> decompress_xz(Bytes input);

}  // namespace rootward
