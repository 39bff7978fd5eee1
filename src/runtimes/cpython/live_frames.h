// Takes the BPF program's steps from outside, in what stands still.
#pragma once

#include "runtimes/cpython/code_object.h"

namespace rootward::cpython {

// The records of the thread with `tls_base` and the stack pointer `sp`; none if it has no Python state.
std::vector<cpython_record> list_live_frames(const cpython_plan& plan, const ReadMemory& read, u64 tls_base,
                                             u64 sp);

// The frames of a suspended coroutine and of what it awaits, oldest first; none if it is running or done.
// The last record is CPYTHON_FULL if there are too many.
std::vector<cpython_record> list_suspended_frames(const cpython_plan& plan, const ReadMemory& read,
                                                  u64 coroutine);

// The stamp of the code object that is at `address` now. It leaves out the parts that `earlier` lacks.
u64 read_stamp(const cpython_plan& plan, const ReadMemory& read, u64 address, u64 earlier);

// Such as CPYTHON_TASK.
u64 kind_of(const cpython_plan& plan, const ReadMemory& read, u64 object);

// The attribute that was set first in an instance of a plain class, up to 3.13.
u64 first_attribute(const cpython_plan& plan, const ReadMemory& read, u64 object);

}  // namespace rootward::cpython
