// Makes samples with unequal periods comparable.
//
// In frequency mode the kernel changes the period from sample to sample, and a merge mixes rates. A share
// must then follow the periods. So a sample counts as its period over its event's mean period, which leaves
// the total at the number of samples.
#pragma once

#include <limits>

#include "model/profile.h"

namespace rootward {

class MeanPeriods {
 public:
  void add_all(std::span<const Sample> samples, std::span<const Event> events);

  // What samples of `event` whose counts and values add up to these are worth, in samples of the mean period.
  double weighted_count(EventId event, double count, double value) const {
    const double mean = of(event);
    return mean > 0 ? value / mean : count;
  }

  // 0 if the event's counts are right as they are.
  double of(EventId event) const;

 private:
  struct Sums {
    void add(const Sample& sample);

    double count = 0;
    double value = 0;
    double shortest = std::numeric_limits<double>::infinity();
    double longest = 0;
    bool has_periods = false;  // In folded stacks, a value is only the count again.
    bool has_negative_weights = false;
    bool has_unsampled_time = false;
  };

  std::vector<Sums> events_;
};

}  // namespace rootward
