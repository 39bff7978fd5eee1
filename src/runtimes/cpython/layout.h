// Where each version of CPython keeps what a profiler reads.
#pragma once

#include "base/bytes.h"
#include "base/result.h"
#include "runtimes/cpython/plan.h"

namespace rootward::cpython {

constexpr u32 minor_of(u32 version) { return version >> 16 & 0xff; }

// `version` is the value of Py_Version, or 0 in a build too old to have it, and
// `runtime` the start of _PyRuntime. The C library's offsets are left at 0.
// An error's message says what the build is, such as "a free-threaded build".
Result<cpython_plan> layout_of(u32 version, Bytes runtime);

}  // namespace rootward::cpython
