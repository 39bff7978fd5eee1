// What a runtime asks of a launched command's environment, so that it writes a perf map.
#pragma once

#include "base/bytes.h"

namespace rootward {

struct LaunchRequest {
  std::string variable;
  std::string value;

  // Whether a mapped file of this name is a runtime that reads the variable.
  bool (*is_read_by)(std::string_view file_name) = nullptr;
  std::string note{};  // For the user, if such a file was mapped.

  // Text that occurs near the start of this runtime's perf map, and of no other.
  std::string_view map_signature{};
};

}  // namespace rootward
