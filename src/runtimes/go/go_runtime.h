// Go in one process: its frames, its samples' labels and its parked goroutines.
#pragma once

#include "runtimes/go/goroutines.h"

namespace rootward::go {

// `plan` has the process's addresses. `globals` may be null, and must outlive the result.
std::unique_ptr<Runtime> make_runtime(std::unique_ptr<Walker> walker, const go_plan& plan,
                                      const GoroutineGlobals* globals, const MappedBinary& mapped,
                                      Host& host);

}  // namespace rootward::go
