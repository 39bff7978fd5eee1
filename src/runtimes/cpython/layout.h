// Where each version of CPython keeps what a profiler reads.
#pragma once

#include "base/bytes.h"
#include "base/result.h"
#include "runtimes/cpython/plan.h"

namespace rootward::cpython {

constexpr u32 minor_of(u32 version) { return version >> 16 & 0xff; }

// These two give a version as Py_Version has it, or 0. `runtime` is the start of _PyRuntime, and `constants`
// the read-only data of the interpreter's file.
u32 version_in_runtime(Bytes runtime);
u32 version_in_constants(Bytes constants);

// The offsets of the C library and of TLS are left at 0.
// An error's message says what the build is, such as "version 3.7".
Result<cpython_plan> layout_of(u32 version, Bytes runtime);

}  // namespace rootward::cpython
