// Counts how many stacks are whole, and why the others are not.
#pragma once

#include <array>

#include "model/profile.h"

namespace rootward {

// Each sample is in exactly one of: whole, joined, kernel-only, unverified, truncated.
class StackQuality {
 public:
  void add(const Sample& sample, const StackTable& stacks);

  u64 samples() const { return whole() + joined() + kernel_only() + unverified() + truncated(); }
  u64 whole() const { return ended(StackEnd::root); }
  u64 joined() const;  // Those that reach the root; the others are truncated.
  u64 kernel_only() const { return ended(StackEnd::kernel_only); }
  u64 unverified() const { return ended(StackEnd::unverified); }
  u64 truncated() const;
  u64 ended(StackEnd end) const;

  // What the share of whole stacks is a share of.
  u64 with_user_side() const { return samples() - kernel_only(); }

  // In physical frames.
  u32 max_depth() const { return max_depth_; }

  // The reasons that occurred, the commonest first.
  std::vector<StackEnd> reasons() const;

  // One line: "99.8% whole, 0.1% joined, 0.1% truncated".
  std::string shares() const;

 private:
  std::array<double, kStackEndCount> ended_{};
  double joined_ = 0;
  u32 max_depth_ = 0;
};

}  // namespace rootward
