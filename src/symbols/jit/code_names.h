// Reads the function and its place out of the names that runtimes give their code.
#pragma once

#include "model/frame_table.h"

namespace rootward::jit {

// "JS:*parse /app/main.js:12:3" is JavaScript's parse, whichever tier compiled
// it; "py::parse:/app/main.py" is Python's. Other names stay as they are.
// The module is the source file where the name has one, and else empty.
FrameDescription describe_code(std::string_view name);

}  // namespace rootward::jit
