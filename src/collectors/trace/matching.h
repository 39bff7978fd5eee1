// Globs, and what to say when nothing matches.
#pragma once

#include <vector>

#include "base/result.h"

namespace rootward::trace {

bool is_glob(std::string_view text);

// A name such as "operator[]" matches itself too.
bool matches(const std::string& glob, const std::string& name);
std::vector<std::string> matching(const std::string& glob, const std::vector<std::string>& names);

// The few names that differ least from `wanted`, or that contain it.
std::vector<std::string> near_matches(std::string_view wanted, const std::vector<std::string>& names);

// "Did you mean A, B or C?", if any of `names` is near, and then `advice`.
Error unknown_name(std::string message, std::string_view wanted, const std::vector<std::string>& names,
                   const std::string& advice);

}  // namespace rootward::trace
