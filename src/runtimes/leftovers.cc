#include "runtimes/leftovers.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/stat.h>
#include <unistd.h>

#include "binary/mapped_file.h"
#include "binary/process_view.h"

namespace rootward {

Folder open_folder(const std::string& path) {
  const UniqueFd root(::open("/", O_PATH | O_CLOEXEC));
  const UniqueFd handle = locate_in(root.get(), path, O_NOFOLLOW, false);
  return {::opendir(fmt::format("/proc/self/fd/{}", handle.get()).c_str()), ::closedir};
}

void remove_leftover(const Folder& folder, const std::string& name, u32 owner, std::size_t first_bytes,
                     const std::function<bool(std::string_view)>& is_unwanted) {
  if (!folder) return;
  const int listed = ::dirfd(folder.get());
  const UniqueFd file = open_regular_file(fmt::format("/proc/self/fd/{}/{}", listed, name), O_NOFOLLOW);
  struct stat status {};
  if (::fstat(file.get(), &status) != 0 || status.st_uid != owner) return;
  std::string start(first_bytes, '\0');
  const ssize_t got = ::read(file.get(), start.data(), start.size());
  if (got >= 0 && is_unwanted(std::string_view(start).substr(0, got))) ::unlinkat(listed, name.c_str(), 0);
}

}  // namespace rootward
