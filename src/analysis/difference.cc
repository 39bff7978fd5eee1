#include "analysis/difference.h"

#include <algorithm>
#include <cmath>
#include <tuple>

namespace rootward {

// A count of n samples varies by the square root of n. Two standard deviations cover 95% of runs.
bool FunctionChange::is_within_noise() const {
  const auto variance = [](const Cost& cost) {
    return cost.count > 0 ? cost.self * cost.self / cost.count : 0;
  };
  return self() * self() < 4 * (variance(before) + variance(after));
}

std::vector<FunctionChange> compare(const CallTree& before, double before_scale, const CallTree& after,
                                    double after_scale, bool by_total) {
  std::vector<FunctionChange> changes;
  StringTable names;
  HashMap<u64, u32> index;
  for (const auto& [tree, scale, side] : {std::tuple(&after, after_scale, &FunctionChange::after),
                                          std::tuple(&before, before_scale, &FunctionChange::before)}) {
    for (const CostRow& row : breakdown(*tree)) {
      const Label& label = tree->nodes().label(row.label);
      const auto [at, is_new] = index.insert(names.intern(label.name));
      if (is_new) {
        *at = changes.size();
        changes.push_back({label});
      }
      changes[*at].*side = {row.cost.self * scale, row.cost.total * scale, row.cost.count};
    }
  }
  const auto rank = [by_total](const FunctionChange& change) {
    const double self = -std::abs(change.self());
    const double total = -std::abs(change.total());
    return std::tuple(by_total ? total : self, by_total ? self : total, -change.after.self,
                      change.function.name);
  };
  std::sort(changes.begin(), changes.end(), [&](auto& a, auto& b) { return rank(a) < rank(b); });
  return changes;
}

}  // namespace rootward
