#include "os/folder.h"

namespace rootward {

std::vector<std::string> names_in(const std::string& path) {
  const Folder folder(::opendir(path.c_str()), ::closedir);
  std::vector<std::string> names;
  while (const dirent* entry = folder ? ::readdir(folder.get()) : nullptr) names.emplace_back(entry->d_name);
  return names;
}

}  // namespace rootward
