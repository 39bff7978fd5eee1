#include "process/files_at_hand.h"

#include <fmt/core.h>
#include <sys/stat.h>

#include <filesystem>
#include <set>

#include "base/text.h"
#include "binary/mapped_file.h"

namespace rootward {
namespace {

constexpr std::size_t kMostFilesAtHand = 1024;

std::string target_of_link(const std::string& link) {
  std::error_code ignored;
  return std::filesystem::read_symlink(link, ignored);
}

}  // namespace

void for_each_file_at_hand(i32 pid, const ProcessView::Ptr& view, std::span<const MapsLine> maps,
                           const std::function<bool(const MappingEvent&)>& visit) {
  const std::string folder = fmt::format("/proc/{}/", pid);
  std::set<std::string> tried;
  // `link` leads to the file if that has no other path.
  const auto is_wanted = [&](MappingEvent file, const std::string& link = "") {
    const std::string& path = file.file.path;
    if (tried.size() == kMostFilesAtHand || !tried.insert(path + link).second) return false;
    file.pid = pid;
    file.file_offset = 0;
    file.view = view;
    file.opened = !link.empty() && path.starts_with("/memfd:")
                      ? std::make_shared<UniqueFd>(open_regular_file(link))
                      : open_mapped_file(file);
    struct stat status {};
    if (!file.opened || ::fstat(file.opened->get(), &status) != 0) return false;
    if (file.file.inode == 0) file.file = {path, "", status.st_dev, status.st_ino};
    return visit(file);
  };

  if (is_wanted({.file = {target_of_link(folder + "exe")}})) return;
  const std::string command = read_file_or_empty(folder + "cmdline");
  const std::filesystem::path working_folder = target_of_link(folder + "cwd");
  for (const std::string_view word : split(command, '\0'))
    if (is_wanted({.file = {(working_folder / word).lexically_normal()}})) return;
  for (const MapsLine& line : maps)
    if (is_wanted(line.mapping)) return;
  std::vector<i32> descriptors = numbered_entries(folder + "fd");
  descriptors.resize(std::min(descriptors.size(), kMostFilesAtHand));
  for (const i32 descriptor : descriptors) {
    const std::string link = fmt::format("{}fd/{}", folder, descriptor);
    const std::string path = target_of_link(link);
    if (is_wanted({.file = {path}}, path.starts_with("/memfd:") ? link : "")) return;
  }
}

}  // namespace rootward
