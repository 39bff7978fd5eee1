// Runs work that may never return, such as a read from a stalled mount.
//
// It takes a process and not a thread: one that waits for a FUSE server cannot even be killed, and a
// thread in that state would keep us from exiting.
#pragma once

#include <functional>
#include <vector>

#include "base/bytes.h"

namespace rootward {

// `work` calls its argument whenever it makes progress. It runs in a forked process in which only the
// descriptors in `kept` are open, so it must write its results to one of them. Returns false if it made no
// progress for some seconds.
bool run_in_timed_helper(std::vector<int> kept,
                         const std::function<void(const std::function<void()>&)>& work);

}  // namespace rootward
