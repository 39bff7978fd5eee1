// Runs an entry's call frame instructions up to an address.
#pragma once

#include "unwind/cfi_table.h"

namespace rootward {

// Nothing if the instructions are malformed.
std::optional<FrameRule> cfi_row(const Fde& fde, u64 address);

}  // namespace rootward
