// V8 cannot write a map without also leaving isolate-ADDRESS-PID-v8.log in its
// working directory, and Node refuses the options that would prevent it.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "base/bytes.h"

namespace rootward::v8 {

// Removes the logs of `owners`, each a process and its user, that hold nothing that a user asked for. It
// looks in `folders`, then below our own working directory for the processes that were gone before we saw
// theirs.
void remove_isolate_logs(const std::map<i32, u32>& owners, std::vector<std::string> folders);

}  // namespace rootward::v8
