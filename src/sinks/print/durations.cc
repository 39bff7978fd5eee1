#include "sinks/print/durations.h"

#include <algorithm>
#include <bit>

namespace rootward::trace {

void Durations::add(u64 nanoseconds) {
  constexpr int kKeptBits = 9;
  const int dropped = std::max(0, static_cast<int>(std::bit_width(nanoseconds)) - kKeptBits);
  Bucket& bucket = buckets_[nanoseconds >> dropped << dropped];
  ++bucket.count;
  bucket.largest = std::max(bucket.largest, nanoseconds);
  ++count_;
  total_ += nanoseconds;
  least_ = std::min(least_, nanoseconds);
}

u64 Durations::percentile(unsigned percent) const {
  if (percent == 0) return least_;
  const u64 rank = (count_ * percent + 99) / 100;
  u64 seen = 0;
  for (const auto& [key, bucket] : buckets_)
    if ((seen += bucket.count) >= rank) return bucket.largest;
  return 0;
}

}  // namespace rootward::trace
