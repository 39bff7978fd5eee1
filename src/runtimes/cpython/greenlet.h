// Greenlets take turns on their thread's stack. What lies above the start of the running one is left over
// from others, so its stack ends there.
#pragma once

#include "runtimes/runtime.h"

namespace rootward::cpython {

// For the file of greenlet's extension module.
std::unique_ptr<RuntimeImage> make_greenlet_image();

}  // namespace rootward::cpython
