// Listing a folder.
#pragma once

#include <dirent.h>

#include <memory>
#include <string>
#include <vector>

namespace rootward {

// Null if it could not be opened.
using Folder = std::unique_ptr<DIR, int (*)(DIR*)>;

// The names of its entries, "." and ".." among them, in no order. None if it cannot be read.
std::vector<std::string> names_in(const std::string& path);

}  // namespace rootward
