#include "collectors/trace/matching.h"

#include <fnmatch.h>

#include <algorithm>
#include <cctype>
#include <numeric>
#include <set>

namespace rootward::trace {
namespace {

constexpr std::size_t kMostNearMatches = 5;

// Levenshtein's, without regard to case.
std::size_t edit_distance(std::string_view from, std::string_view to) {
  const auto lower = [](char letter) { return std::tolower(static_cast<unsigned char>(letter)); };
  std::vector<std::size_t> row(to.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (const char letter : from) {
    std::size_t diagonal = row[0]++;
    for (std::size_t i = 1; i < row.size(); ++i) {
      const std::size_t replaced = diagonal + (lower(letter) == lower(to[i - 1]) ? 0 : 1);
      diagonal = std::exchange(row[i], std::min({replaced, row[i] + 1, row[i - 1] + 1}));
    }
  }
  return row.back();
}

}  // namespace

bool is_glob(std::string_view text) { return text.find_first_of("*?[") != std::string_view::npos; }

bool matches(const std::string& glob, const std::string& name) {
  return glob == name || ::fnmatch(glob.c_str(), name.c_str(), 0) == 0;
}

std::vector<std::string> matching(const std::string& glob, const std::vector<std::string>& names) {
  std::vector<std::string> found;
  std::copy_if(names.begin(), names.end(), std::back_inserter(found),
               [&](const std::string& name) { return matches(glob, name); });
  return found;
}

std::vector<std::string> near_matches(std::string_view wanted, const std::vector<std::string>& names) {
  const std::size_t tolerance = std::clamp<std::size_t>(wanted.size() / 3, 1, 3);
  std::set<std::pair<std::size_t, std::string_view>> ranked;
  for (const std::string& name : names) {
    const std::size_t gap = std::max(name.size(), wanted.size()) - std::min(name.size(), wanted.size());
    if (const std::size_t distance = gap <= tolerance ? edit_distance(wanted, name) : gap;
        distance <= tolerance)
      ranked.emplace(distance, name);
    else if (wanted.size() >= 3 && name.find(wanted) != std::string::npos)
      ranked.emplace(distance, name);
  }
  std::vector<std::string> nearest;
  for (const auto& [distance, name] : ranked)
    if (nearest.size() < kMostNearMatches) nearest.emplace_back(name);
  return nearest;
}

Error unknown_name(std::string message, std::string_view wanted, const std::vector<std::string>& names,
                   const std::string& advice) {
  const std::vector<std::string> nearest = near_matches(wanted, names);
  std::string remedy;
  for (std::size_t i = 0; i < nearest.size(); ++i)
    remedy += (i == 0 ? "Did you mean " : i + 1 == nearest.size() ? " or " : ", ") + nearest[i];
  return usage_error(std::move(message), remedy + (nearest.empty() ? "" : "?\n") + advice);
}

}  // namespace rootward::trace
