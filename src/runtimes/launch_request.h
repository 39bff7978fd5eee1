// What a runtime asks of a launched command's environment, so that it writes a perf map.
#pragma once

#include <map>
#include <vector>

#include "base/bytes.h"

namespace rootward {

struct LaunchRequest {
  std::string variable;
  std::string value;
  bool needs_writable_folder = false;  // It is set only if the command may write in its working folder.

  // Whether a mapped file of this name is a runtime that reads the variable.
  bool (*is_read_by)(std::string_view file_name) = nullptr;
  std::string note{};  // For the user, if such a file was mapped.

  // Text that occurs near the start of this runtime's perf map, and of no other.
  std::string_view map_signature{};
  bool removes_map = true;  // False if the user asked for the map too.

  // Removes what else the processes in `users` (by pid) wrote, given their working folders. May be null.
  void (*remove_other_files)(const std::map<i32, u32>& users, std::vector<std::string> folders) = nullptr;
};

}  // namespace rootward
