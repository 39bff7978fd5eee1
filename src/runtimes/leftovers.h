// Removing the files that a process left in a folder that it can change at any time.
#pragma once

#include <functional>

#include "os/file.h"
#include "os/folder.h"

namespace rootward {

// Null if there is none at the absolute `path`, or if a link lies on the way.
Folder open_folder(const std::string& path);

// Removes a regular file that belongs to `owner`, if `is_unwanted` says so of its first bytes.
void remove_leftover(const Folder& folder, const std::string& name, u32 owner, std::size_t first_bytes,
                     const std::function<bool(std::string_view)>& is_unwanted);

}  // namespace rootward
