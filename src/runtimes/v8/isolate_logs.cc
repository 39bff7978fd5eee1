#include "runtimes/v8/isolate_logs.h"

#include <dirent.h>
#include <fcntl.h>
#include <unistd.h>

#include <algorithm>

#include "base/text.h"
#include "binary/mapped_file.h"

namespace rootward::v8 {
namespace {

std::optional<u64> pid_of_log(std::string_view name) {
  const auto parts = split(name, '-');
  if (parts.size() != 4 || parts[0] != "isolate" || parts[3] != "v8.log") return std::nullopt;
  return parse_unsigned(parts[2]);
}

// --prof and the --log options write to the same file.
bool holds_only_chatter(const std::string& path) {
  const UniqueFd file = open_regular_file(path, O_NOFOLLOW);
  std::string text(1 << 20, '\0');
  const ssize_t got = ::read(file.get(), text.data(), text.size());
  if (got < 0) return false;
  text.resize(got);
  text.resize(text.rfind('\n') + 1);
  const auto lines = split(text, '\n');
  return std::all_of(lines.begin(), lines.end(), [](std::string_view line) {
    return line.starts_with("v8-") || line.starts_with("heap-") || line.starts_with("new,") ||
           line.starts_with("delete,");
  });
}

}  // namespace

void remove_isolate_logs(const std::set<i32>& pids, std::vector<std::string> folders) {
  constexpr std::size_t kMostFolders = 2000;
  std::set<i32> unseen = pids;
  const std::size_t known = folders.size();
  folders.emplace_back(".");
  for (std::size_t index = 0; index < folders.size() && (index <= known || !unseen.empty()); ++index) {
    const std::unique_ptr<DIR, int (*)(DIR*)> list(::opendir(folders[index].c_str()), ::closedir);
    while (const dirent* entry = list ? ::readdir(list.get()) : nullptr) {
      const auto path = [&] { return folders[index] + "/" + entry->d_name; };
      if (const auto pid = pid_of_log(entry->d_name); pid && pids.contains(*pid)) {
        unseen.erase(*pid);
        if (holds_only_chatter(path())) ::unlink(path().c_str());
      } else if (entry->d_type == DT_DIR && entry->d_name[0] != '.' && index >= known &&
                 folders.size() < kMostFolders) {
        folders.push_back(path());
      }
    }
  }
}

}  // namespace rootward::v8
