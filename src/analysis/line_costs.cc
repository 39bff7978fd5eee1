#include "analysis/line_costs.h"

#include <algorithm>

namespace rootward {

std::vector<LineCost> line_costs(const Profile& profile, std::span<const Sample> samples, Weight weight,
                                 const std::function<bool(const SourceLine&)>& is_wanted) {
  const FrameTable& frames = profile.frames;
  std::vector<LineCost> costs;
  HashMap<u64, u32> numbers;
  const auto number_of = [&](const SourceLine& line) {
    const StringId file = line.line == 0 ? 0 : line.file;
    const auto [number, is_new] = numbers.insert(pair_key(file, line.line));
    if (is_new) {
      *number = costs.size();
      costs.push_back({frames.string(file), line.line});
    }
    return *number;
  };

  // The distinct wanted lines on each stack, as a list in `sets`.
  StackTable sets;
  std::vector<StackId> set_of(profile.stacks.size(), kEmptyStack);
  for (StackId stack = 1; stack < set_of.size(); ++stack) {
    StackId set = set_of[profile.stacks.parent(stack)];
    for (const SourceLine& line : frames.lines(profile.stacks.frame(stack))) {
      if (!is_wanted(line)) continue;
      const u32 number = number_of(line);
      StackId member = set;
      while (member != kEmptyStack && sets.frame(member) != number) member = sets.parent(member);
      if (member == kEmptyStack) set = sets.intern(set, number);
    }
    set_of[stack] = set;
  }

  std::vector<double> set_weights(sets.size());
  for (const Sample& sample : samples) {
    if (sample.stack == kEmptyStack) continue;
    set_weights[set_of[sample.stack]] += weight_of(sample, weight);
    const SourceLine& leaf = frames.lines(profile.stacks.frame(sample.stack)).back();
    if (is_wanted(leaf)) costs[number_of(leaf)].self += weight_of(sample, weight);
  }
  for (StackId set = sets.size(); set-- > 1;) {
    costs[sets.frame(set)].total += set_weights[set];
    set_weights[sets.parent(set)] += set_weights[set];
  }
  std::erase_if(costs, [](const LineCost& cost) { return cost.total == 0 && cost.self == 0; });
  std::sort(costs.begin(), costs.end(), [](const LineCost& a, const LineCost& b) {
    return std::pair(a.file, a.line) < std::pair(b.file, b.line);
  });
  return costs;
}

}  // namespace rootward
