// Where in the source the weight of a function or a file lies.
#pragma once

#include <functional>

#include "analysis/tally.h"

namespace rootward {

struct LineCost {
  std::string_view file;  // Empty, with line 0, for code whose line is not known.
  u32 line = 0;
  double self = 0;
  double total = 0;  // With what the line calls; recursion is counted once.
};

// In order of file and line, for the lines that are wanted.
std::vector<LineCost> line_costs(const Profile& profile, std::span<const Sample> samples, Weight weight,
                                 const std::function<bool(const SourceLine&)>& is_wanted);

}  // namespace rootward
