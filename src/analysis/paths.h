// Compares the paths of source files and modules by their ends, which stay the same when a tree is moved.
#pragma once

#include <span>
#include <vector>

#include "base/bytes.h"

namespace rootward {

// Whether `tail` is `path`, or its last few whole parts.
bool ends_with_path(std::string_view path, std::string_view tail);

// For each path, the fewest last parts that no different path in the list ends with.
std::vector<std::string_view> distinct_tails(std::span<const std::string_view> paths);

// Each list has distinct paths. Gives the pairs of indexes that stand for one file: equal paths, and of
// the rest those that share a longer tail with each other than either does with any other.
std::vector<std::pair<u32, u32>> pair_paths(std::span<const std::string_view> left,
                                            std::span<const std::string_view> right);

}  // namespace rootward
