// Where in its source a function's weight lies.
#pragma once

#include "analysis/tally.h"

namespace rootward {

struct LineCost {
  std::string_view file;  // Empty, with line 0, for code whose line is not known.
  u32 line = 0;
  double self = 0;
  double total = 0;  // With what the line calls; recursion is counted once.
};

// In order of file and line, for every copy of the function with this name.
std::vector<LineCost> line_costs(const Profile& profile, std::span<const Sample> samples, Weight weight,
                                 std::string_view function);

}  // namespace rootward
