// Runs work that may never return, such as a read from a stalled mount.
//
// It takes a process and not a thread: one that waits for a FUSE server cannot even be killed, and a
// thread in that state would keep us from exiting.
#pragma once

#include <functional>
#include <vector>

#include "base/bytes.h"

namespace rootward {

// `work` calls its argument whenever it gets ahead. It runs in a fork, where of our descriptors only
// `kept` are open, so its results must go into one of those. False if it got nowhere for some seconds.
bool run_in_timed_helper(std::vector<int> kept,
                         const std::function<void(const std::function<void()>&)>& work);

}  // namespace rootward
