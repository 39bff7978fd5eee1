// The NRV2 family of LZ77 formats, which UPX uses by default.
#pragma once

#include "base/bytes.h"

namespace rootward {

enum class Nrv : u8 { b, d, e };

// Whether `input` holds exactly as many bytes as `output`.
bool decompress_nrv(Nrv format, Bytes input, std::span<u8> output);

}  // namespace rootward
