#include "collectors/waits/brief_waits.h"

#include <cmath>

namespace rootward {

void BriefWaits::count(const Sample& wait) {
  if (count_++ == 0) first_ = wait;
  total_ += wait.value;
}

void BriefWaits::add(const Sample& wait, u64 thinning) {
  count(wait);
  chosen_.emplace_back(wait, thinning);
}

void BriefWaits::add_without_stack(const Sample& wait) { count(wait); }

bool BriefWaits::is_ripe(u64 now) const {
  constexpr std::size_t kEnough = 64;
  constexpr u64 kLongestHold = 500'000'000;
  return chosen_.size() >= kEnough || (!chosen_.empty() && now > first_.time + kLongestHold);
}

void BriefWaits::flush(const std::function<void(const Sample&)>& receive) {
  double estimated_total = 0;
  u64 estimated_count = 0;
  for (const auto& [wait, thinning] : chosen_) {
    estimated_total += static_cast<double>(wait.value) * static_cast<double>(thinning);
    estimated_count += thinning;
  }
  for (auto [wait, thinning] : chosen_) {
    const double weight = static_cast<double>(wait.value) * static_cast<double>(thinning);
    wait.value = std::llround(weight / estimated_total * static_cast<double>(total_));
    wait.count = static_cast<double>(thinning * count_) / static_cast<double>(estimated_count);
    receive(wait);
  }
  if (chosen_.empty() && count_ > 0) {
    first_.count = static_cast<double>(count_);
    first_.value = total_;
    receive(first_);
  }
  *this = {};
}

}  // namespace rootward
