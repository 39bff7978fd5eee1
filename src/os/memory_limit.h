// Our own limits on address space and data, as set by ulimit -v and -d.
#pragma once

#include "base/bytes.h"

namespace rootward {

// Whether `bytes` more can be allocated, and still leave enough for a recording to go on.
bool has_spare_memory(u64 bytes);

// To be called before any thread is started.
void fit_allocator_to_memory_limit();

}  // namespace rootward
