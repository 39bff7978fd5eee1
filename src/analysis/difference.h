// How each function's weight changed between two profiles.
#pragma once

#include "analysis/call_tree.h"

namespace rootward {

struct FunctionChange {
  Label function;
  Cost before;
  Cost after;

  double self() const { return after.self - before.self; }
  double total() const { return after.total - before.total; }

  // Whether two runs of one program would often differ as much in the function's own samples.
  bool is_within_noise() const;
};

// The two trees must share their FunctionNames. Each side's weights are multiplied by its scale.
// The largest change in self comes first, or in total if `by_total`.
std::vector<FunctionChange> compare(const CallTree& before, double before_scale, const CallTree& after,
                                    double after_scale, bool by_total);

}  // namespace rootward
