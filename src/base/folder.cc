#include "base/folder.h"

namespace rootward {

std::vector<std::string> names_in(const Folder& folder) {
  std::vector<std::string> names;
  while (const dirent* entry = folder ? ::readdir(folder.get()) : nullptr) names.emplace_back(entry->d_name);
  return names;
}

std::vector<std::string> names_in(const std::string& path) {
  return names_in(Folder(::opendir(path.c_str()), ::closedir));
}

}  // namespace rootward
