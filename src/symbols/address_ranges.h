// Finds which of many address ranges holds an address.
#pragma once

#include <algorithm>
#include <optional>
#include <vector>

#include "base/bytes.h"

namespace rootward {

class AddressRanges {
 public:
  // Linkers move the ranges of discarded functions to 0, 1 or the highest addresses.
  void add(u64 low, u64 high, u64 value) {
    if (low > 1 && low < high) ranges_.push_back({low, high, value});
  }

  // The value of the range that starts last at or before `address`, if it holds it.
  // Of ranges with one start, as merged copies of an inline function have, the first added counts.
  std::optional<u64> find(u64 address) {
    if (sorted_ != ranges_.size()) sort();
    const auto after = std::partition_point(ranges_.begin(), ranges_.end(),
                                            [address](const Range& range) { return range.low <= address; });
    if (after == ranges_.begin() || address >= after[-1].high) return std::nullopt;
    return after[-1].value;
  }

 private:
  struct Range {
    u64 low = 0;
    u64 high = 0;
    u64 value = 0;
  };

  void sort() {
    std::stable_sort(ranges_.begin(), ranges_.end(),
                     [](const Range& a, const Range& b) { return a.low < b.low; });
    const auto same_start = [](const Range& a, const Range& b) { return a.low == b.low; };
    ranges_.erase(std::unique(ranges_.begin(), ranges_.end(), same_start), ranges_.end());
    sorted_ = ranges_.size();
  }

  std::vector<Range> ranges_;
  std::size_t sorted_ = 0;
};

}  // namespace rootward
