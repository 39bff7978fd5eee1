// Works out when a call ran its own code, so that a range of the timeline takes just that part of it.
#pragma once

#include "model/profile.h"

namespace rootward::flame {

class SelfTime {
 public:
  struct Stretch {
    u64 start = 0;
    u64 end = 0;
    double weight = 0;  // The call's own time in it.
  };

  // Takes each thread's calls in the order in which they ended. Gives the stretches between the call's
  // callees, whose weights add up to its value; or none if it has no callees.
  std::span<const Stretch> stretches_of(const Profile& profile, const Sample& call, u64 length);

 private:
  // The calls of one depth whose caller has not ended yet.
  struct Siblings {
    u32 depth = 0;
    u64 start = 0;
    u64 end = 0;
    std::vector<Stretch> gaps{};
  };

  static void add_gap(std::vector<Stretch>& gaps, u64 start, u64 end);

  HashMap<u64, std::vector<Siblings>> threads_;
  std::vector<Stretch> stretches_;
};

}  // namespace rootward::flame
