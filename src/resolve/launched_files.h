// A forecast of the files that a command will map.
#pragma once

#include <functional>
#include <string>
#include <vector>

namespace rootward {

struct LaunchedProgram {
  std::string executable;
  std::vector<std::string> libraries;  // Those that it names itself, where the loader is likely to find them.
};

// The ELF programs that any word of the command names, or the "#!" line of a script that one names.
// A wrapper such as env, taskset or `sh -c` has the real program among its arguments.
// `on_script` gets the start of each script.
std::vector<LaunchedProgram> programs_of_command(const std::vector<std::string>& command,
                                                 const std::function<void(std::string_view)>& on_script = {});

}  // namespace rootward
