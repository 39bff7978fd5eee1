// Samples that last for a time, and the part of them that lies in a range.
#pragma once

#include "model/profile.h"

namespace rootward {

// How long a wait, a call or a stretch that was not sampled lasts from the sample's time; else 0.
u64 length_of(const Sample& sample, const Event& event);

// Cuts samples down to the range from `start` to `end`. It must see all of a thread's calls, in
// the order in which they ended, since a call's own time is its duration minus that of its callees.
class TimeClipper {
 public:
  TimeClipper(const Profile& profile, u64 start, u64 end) : profile_(profile), start_(start), end_(end) {}

  // False if no part of the sample is in the range.
  bool clip(Sample& sample);

 private:
  // The calls of one depth whose caller has not ended yet.
  struct Siblings {
    u32 depth = 0;
    u64 time_in_range = 0;
  };

  u64 take_callees_time(const Sample& call, u64 time_in_range);

  const Profile& profile_;
  u64 start_;
  u64 end_;
  HashMap<u64, std::vector<Siblings>> open_calls_;  // By thread_key().
};

// The same for all samples of one thread, also when it is renamed.
u64 thread_key(const Profile& profile, const Sample& sample);

}  // namespace rootward
