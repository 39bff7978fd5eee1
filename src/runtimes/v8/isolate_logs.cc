#include "runtimes/v8/isolate_logs.h"

#include <algorithm>

#include "base/text.h"
#include "binary/mapped_file.h"
#include "runtimes/leftovers.h"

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

}  // namespace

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

}  // namespace rootward::v8
