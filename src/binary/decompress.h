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

struct LzmaParameters {
  u32 literal_context_bits = 0;
  u32 literal_position_bits = 0;
  u32 position_bits = 0;
};

// For a stream without a header. Whether it filled `output`.
bool decompress_lzma(const LzmaParameters& parameters, Bytes input, std::span<u8> output);

}  // namespace rootward
