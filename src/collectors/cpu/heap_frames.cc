#include "collectors/cpu/heap_frames.h"

#include <algorithm>
#include <cctype>

#include "base/text.h"
#include "capture/ptrace/thread_stopper.h"
#include "process/live_process.h"
#include "resolve/launched_files.h"
#include "runtimes/list.h"

namespace rootward {
namespace {

// A wrapper, such as a version manager's, names the real program somewhere outside its comments.
void add_names_in_script(std::string text, std::vector<std::string>& names) {
  const auto is_separator = [](u8 each) {
    return std::isalnum(each) == 0 &&
           std::string_view("._-#\n").find(static_cast<char>(each)) == std::string::npos;
  };
  std::ranges::replace_if(text, is_separator, ' ');
  for (const std::string_view line : split(text, '\n'))
    for (const std::string_view word : split(line.substr(0, line.find('#')), ' ')) names.emplace_back(word);
}

std::vector<std::string> files_of_command(const std::vector<std::string>& command) {
  std::vector<std::string> files;
  const auto on_script = [&](std::string_view start) { add_names_in_script(std::string(start), files); };
  for (const LaunchedProgram& program : programs_of_command(command, on_script)) {
    files.push_back(program.executable);
    files.insert(files.end(), program.libraries.begin(), program.libraries.end());
  }
  return files;
}

// Nothing if one of them may not be traced.
std::vector<std::string> files_of_processes(Target target) {
  if (!find_processes(target)) return {};
  std::vector<std::string> files;
  for (const std::vector<i32>* ids : {&target.pids, &target.tids})
    for (const i32 id : *ids) {
      if (ptrace_obstacle(id)) return {};
      for (const MapsLine& line : read_process_maps(id))
        if (line.is_executable) files.push_back(line.mapping.file.path);
    }
  return files;
}

}  // namespace

std::string_view runtime_with_heap_frames(const Target& target) {
  const std::vector<std::string> files =
      target.is_command() ? files_of_command(target.launch.command) : files_of_processes(target);
  for (const RuntimeType* type : built_in_runtimes()) {
    if (type->heap_frames_in == nullptr) continue;
    for (const std::string& file : files)
      if (const std::string_view name = type->heap_frames_in(base_name(file)); !name.empty()) return name;
  }
  return {};
}

}  // namespace rootward
