// Lists the Python frames of a thread that is not running, and on which the BPF program therefore never runs.
#pragma once

#include "runtimes/cpython/code_object.h"

namespace rootward::cpython {

// The payload that capture.bpf.h would make. Empty if the thread is not one of Python's.
std::vector<cpython_record> list_live_frames(const cpython_plan& plan, const ReadMemory& read, u64 tls_base);

}  // namespace rootward::cpython
