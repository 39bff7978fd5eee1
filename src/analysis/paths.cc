#include "analysis/paths.h"

#include <algorithm>
#include <numeric>

#include "base/hash_map.h"

namespace rootward {
namespace {

// Sorted by their ends, the paths that share the longest tails are neighbours.
std::vector<u32> order_by_ends(std::span<const std::string_view> paths) {
  std::vector<u32> order(paths.size());
  std::iota(order.begin(), order.end(), 0);
  // A separator sorts first, so that "b.c" and "a/b.c" are not parted by "a.b.c".
  const auto rank = [](char letter) { return letter == '/' ? -1 : static_cast<u8>(letter); };
  std::sort(order.begin(), order.end(), [&](u32 a, u32 b) {
    return std::lexicographical_compare(paths[a].rbegin(), paths[a].rend(), paths[b].rbegin(),
                                        paths[b].rend(), [&](char x, char y) { return rank(x) < rank(y); });
  });
  return order;
}

// The length of the longest tail of whole parts that both have.
std::size_t shared_tail(std::string_view a, std::string_view b) {
  const std::size_t same = std::mismatch(a.rbegin(), a.rend(), b.rbegin(), b.rend()).first - a.rbegin();
  const auto starts_part = [same](std::string_view path) {
    return same == path.size() || path[path.size() - same - 1] == '/';
  };
  if (starts_part(a) && starts_part(b)) return same;
  const std::size_t slash = a.find('/', a.size() - same);
  return slash == a.npos ? 0 : a.size() - slash - 1;
}

}  // namespace

bool ends_with_path(std::string_view path, std::string_view tail) {
  return !tail.empty() && path.ends_with(tail) &&
         (path.size() == tail.size() || path[path.size() - tail.size() - 1] == '/');
}

std::vector<std::string_view> distinct_tails(std::span<const std::string_view> paths) {
  const std::vector<u32> order = order_by_ends(paths);
  std::vector<std::string_view> tails(paths.size());
  for (std::size_t first = 0, end = 0; first < order.size(); first = end) {
    const std::string_view path = paths[order[first]];
    while (end < order.size() && paths[order[end]] == path) ++end;
    const std::size_t shared = std::max(first > 0 ? shared_tail(path, paths[order[first - 1]]) : 0,
                                        end < order.size() ? shared_tail(path, paths[order[end]]) : 0);
    const std::size_t slash =
        shared + 2 > path.size() ? path.npos : path.rfind('/', path.size() - shared - 2);
    for (std::size_t at = first; at < end; ++at) tails[order[at]] = path.substr(slash + 1);
  }
  return tails;
}

std::vector<std::pair<u32, u32>> pair_paths(std::span<const std::string_view> left,
                                            std::span<const std::string_view> right) {
  std::vector<std::pair<u32, u32>> pairs;
  HashMap<std::string_view, u32> unpaired;
  for (u32 index = 0; index < right.size(); ++index) unpaired[right[index]] = index;
  std::vector<std::string_view> rest;
  std::vector<u32> indexes;
  for (u32 index = 0; index < left.size(); ++index) {
    if (const u32* same = unpaired.find(left[index])) {
      pairs.emplace_back(index, *same);
      unpaired.erase(left[index]);
      continue;
    }
    rest.push_back(left[index]);
    indexes.push_back(index);
  }
  const std::size_t left_count = rest.size();
  for (u32 index = 0; index < right.size(); ++index) {
    if (unpaired.find(right[index]) == nullptr) continue;
    rest.push_back(right[index]);
    indexes.push_back(index);
  }

  const std::vector<u32> order = order_by_ends(rest);
  const auto shared_with_previous = [&](std::size_t at) {
    return at == 0 || at == order.size() ? 0 : shared_tail(rest[order[at - 1]], rest[order[at]]);
  };
  for (std::size_t at = 1; at < order.size(); ++at) {
    const auto [low, high] = std::minmax(order[at - 1], order[at]);
    if (low < left_count && high >= left_count &&
        shared_with_previous(at) > std::max(shared_with_previous(at - 1), shared_with_previous(at + 1)))
      pairs.emplace_back(indexes[low], indexes[high]);
  }
  return pairs;
}

}  // namespace rootward
