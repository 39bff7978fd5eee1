// V8 cannot write a map without also leaving isolate-ADDRESS-PID-v8.log in its working directory,
// or failing that on standard output. Node refuses the options that would prevent it.
#include "runtimes/v8/launch.h"

#include <algorithm>
#include <cstdlib>

#include "base/text.h"
#include "binary/mapped_file.h"
#include "runtimes/leftovers.h"
#include "runtimes/v8/flags.h"

namespace rootward::v8 {
namespace {

std::optional<u64> pid_of_log(std::string_view name) {
  const auto parts = split(name, '-');
  if (parts.size() != 4 || parts[0] != "isolate" || parts[3] != "v8.log") return std::nullopt;
  return parse_unsigned(parts[2]);
}

// --prof and the --log options write to the same file.
bool holds_only_chatter(std::string_view text) {
  const auto lines = split(text.substr(0, text.rfind('\n') + 1), '\n');
  return std::all_of(lines.begin(), lines.end(), [](std::string_view line) {
    return line.starts_with("v8-") || line.starts_with("heap-") || line.starts_with("new,") ||
           line.starts_with("delete,");
  });
}

// Removes the logs of `owners`, each a process and its user, that hold nothing that a user asked for. It
// looks in `folders`, then below our own working directory for the processes that were gone before we saw
// theirs.
void remove_isolate_logs(const std::map<i32, u32>& owners, std::vector<std::string> folders) {
  constexpr std::size_t kMostFolders = 2000;
  std::map<i32, u32> unseen = owners;
  const std::size_t known = folders.size();
  folders.push_back(real_path("."));
  for (std::size_t index = 0; index < folders.size() && (index <= known || !unseen.empty()); ++index) {
    const Folder list = open_folder(folders[index]);
    while (const dirent* entry = list ? ::readdir(list.get()) : nullptr) {
      if (const auto pid = pid_of_log(entry->d_name); pid && owners.contains(*pid)) {
        unseen.erase(*pid);
        remove_leftover(list, entry->d_name, owners.at(*pid), 1 << 20, holds_only_chatter);
      } else if (entry->d_type == DT_DIR && entry->d_name[0] != '.' && index >= known &&
                 folders.size() < kMostFolders) {
        folders.push_back(folders[index] + "/" + entry->d_name);
      }
    }
  }
}

// With the interpreter flag, that profiler's signal handler takes a lock, and may deadlock the program.
bool starts_profiler(const std::string& words) {
  return words.ends_with("--prof") || words.find("--prof ") != words.npos ||
         words.find("--cpu-prof") != words.npos;
}

bool has_map_flag(const std::string& words) { return words.find(kMapFlag) != words.npos; }

bool is_node(std::string_view file_name) {
  return file_name == "node" || file_name.starts_with("libnode.so");
}

}  // namespace

std::optional<LaunchRequest> ask_for_map(const std::vector<std::string>& command, bool /*uses_bpf*/) {
  constexpr const char* kVariable = "NODE_OPTIONS";
  const char* inherited = std::getenv(kVariable);
  std::string options = inherited != nullptr ? inherited : "";
  const bool user_wants_map = has_map_flag(options) || std::ranges::any_of(command, has_map_flag);
  options.append(options.empty() ? "" : " ").append(kMapFlag);
  if (!starts_profiler(options) && std::ranges::none_of(command, starts_profiler))
    options.append(" ").append(kInterpreterFlag);
  return LaunchRequest{.variable = kVariable,
                       .value = options,
                       .needs_writable_folder = true,
                       .is_read_by = is_node,
                       .map_signature = " Builtin:",
                       .removes_map = !user_wants_map,
                       .remove_other_files = remove_isolate_logs};
}

}  // namespace rootward::v8
