// Samples by thread, with their stacks in one tree of functions.
#pragma once

#include "analysis/function_tree.h"
#include "analysis/tally.h"

namespace rootward::exports {

struct Track {
  struct Point {
    u64 time;
    NodeId node;
    double weight;
  };

  const Thread* thread = nullptr;
  std::vector<Point> points;
  double weight = 0;
};

// The heaviest first.
std::vector<Track> make_tracks(const Profile& profile, std::span<const Sample> samples, Weight weight,
                               FunctionTree& tree);

}  // namespace rootward::exports
