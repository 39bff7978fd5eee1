// The distribution of any number of durations, in bounded memory.
#pragma once

#include <map>

#include "base/bytes.h"

namespace rootward::trace {

class Durations {
 public:
  void add(u64 nanoseconds);

  bool empty() const { return count_ == 0; }
  u64 total() const { return total_; }

  // By nearest rank, to within 0.4%. Those of 0 and 100 are exact.
  u64 percentile(unsigned percent) const;

 private:
  struct Bucket {
    u64 count = 0;
    u64 largest = 0;
  };

  std::map<u64, Bucket> buckets_;  // By the duration with only its leading bits.
  u64 count_ = 0;
  u64 total_ = 0;
  u64 least_ = ~u64{0};
};

}  // namespace rootward::trace
