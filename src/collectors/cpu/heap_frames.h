// A forecast of whether a target runs a runtime whose frames lie on the heap, which the kernel's dumps lack.
#pragma once

#include "capture/target.h"

namespace rootward {

// The runtime's name, or nothing.
std::string_view runtime_with_heap_frames(const Target& target);

}  // namespace rootward
