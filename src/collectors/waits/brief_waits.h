// The brief waits of one thread, where only some have a stack, since copying them all would slow it down.
//
// Every wait's length is known. So the waits with a stack are scaled, each by the odds against its being
// chosen and then all alike, until they add up to the time of all.
#pragma once

#include <functional>

#include "model/profile.h"

namespace rootward {

class BriefWaits {
 public:
  bool empty() const { return count_ == 0; }

  // A wait whose stack was chosen with a chance of one in `thinning`.
  void add(const Sample& wait, u64 thinning);
  void add_without_stack(const Sample& wait);

  // Whether enough have a stack to stand for the others, or they have been held for long enough.
  bool is_ripe(u64 now) const;

  // Gives the waits with a stack. If there are none, gives one without for all the time.
  void flush(const std::function<void(const Sample&)>& receive);

 private:
  void count(const Sample& wait);

  std::vector<std::pair<Sample, u64>> chosen_;
  Sample first_;
  u64 count_ = 0;
  i64 total_ = 0;
};

}  // namespace rootward
