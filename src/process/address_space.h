// Which mapping covers an address.
#pragma once

#include <algorithm>
#include <vector>

#include "base/bytes.h"

namespace rootward {

// `Content` must not depend on where its range starts, since ranges get cut.
template <class Content>
class AddressSpace {
 public:
  struct Range {
    u64 start = 0;
    u64 end = 0;
    Content content;
  };

  // Returns whether the new range replaced a part of another.
  bool map(u64 start, u64 end, Content content) {
    if (start >= end) return false;
    const auto first = first_ending_after(start);
    const auto last = std::find_if(first, ranges_.cend(), [&](const Range& r) { return r.start >= end; });
    const bool overlaps = first != last;
    std::vector<Range> pieces;
    if (overlaps && first->start < start) pieces.push_back({first->start, start, first->content});
    pieces.push_back({start, end, std::move(content)});
    if (overlaps && last[-1].end > end) pieces.push_back({end, last[-1].end, last[-1].content});
    ranges_.insert(ranges_.erase(first, last), pieces.begin(), pieces.end());
    return overlaps;
  }

  const Range* find(u64 address) const {
    const auto range = first_ending_after(address);
    return range != ranges_.end() && range->start <= address ? &*range : nullptr;
  }

  // The ranges that have any address from `start` up to `end`.
  std::span<const Range> overlapping(u64 start, u64 end) const {
    const auto first = first_ending_after(start);
    return {first, std::find_if(first, ranges_.cend(), [&](const Range& r) { return r.start >= end; })};
  }

  const std::vector<Range>& ranges() const { return ranges_; }

 private:
  typename std::vector<Range>::const_iterator first_ending_after(u64 address) const {
    return std::partition_point(ranges_.begin(), ranges_.end(),
                                [&](const Range& r) { return r.end <= address; });
  }

  std::vector<Range> ranges_;  // Sorted, and apart.
};

}  // namespace rootward
