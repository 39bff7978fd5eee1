// Finds the return instructions of functions.
//
// Probes on those are safer than the kernel's return probes, which replace the return address. That
// ends a program when an exception passes, works to a depth of 64 only, and can clash with seccomp.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "base/bytes.h"

namespace rootward::trace {

struct ReturnSites {
  std::vector<u64> offsets;  // In the file.
  bool is_complete = false;  // False if the function can also leave by a jump, or could not be read.
  bool may_throw = false;
};

// `entries` are the offsets in the file at which the functions start. The result has a key for each.
std::map<u64, ReturnSites> find_return_sites(const std::string& path, const std::vector<u64>& entries);

}  // namespace rootward::trace
