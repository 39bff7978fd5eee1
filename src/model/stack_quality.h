// Counts how many stacks are whole, and why the others are not.
#pragma once

#include <array>

#include "model/profile.h"

namespace rootward {

// Each sample is in exactly one of: whole, joined, kernel-only, unverified, truncated.
class StackCounts {
 public:
  // Counts `times` samples like this one.
  void count(const Sample& sample, double times);
  void reach(u32 depth) { max_depth_ = std::max(max_depth_, depth); }

  u64 samples() const { return whole() + joined() + kernel_only() + unverified() + truncated(); }
  u64 whole() const { return ended(StackEnd::root); }
  u64 joined() const;  // Those that reach the root; the others are truncated.
  u64 kernel_only() const { return ended(StackEnd::kernel_only); }
  u64 unverified() const { return ended(StackEnd::unverified); }
  u64 truncated() const;
  u64 ended(StackEnd end) const;

  // The denominator of the share of whole stacks.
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

// The counts of all samples together, and of each kind of event apart. Waits are many and nearly always
// whole, so a share of all samples would overstate the quality of the CPU samples.
class StackQuality : public StackCounts {
 public:
  struct Group {
    std::string_view name;  // "samples", "hits", "waits" or "calls".
    const StackCounts& counts;
  };

  // Time that was not sampled counts as no sample.
  void add(const Sample& sample, const Profile& profile) {
    add_alike(sample, 1, static_cast<double>(sample.value), profile);
    add_depth(sample, profile);
  }

  // The two halves of add(), for a caller that knows which samples and stacks repeat. `value` is the sum of
  // `times` samples that have this one's event, end, flags and count.
  void add_alike(const Sample& sample, double times, double value, const Profile& profile);
  void add_depth(const Sample& sample, const Profile& profile);

  // The kinds of event that have samples. The first gives the headline share.
  std::vector<Group> groups() const;
  const StackCounts& headline() const;

  bool has_unsampled_time() const;

  // One line: "97.0% whole, 3.0% truncated; waits: 100% whole; 12.5% of the time not sampled".
  std::string shares() const;

 private:
  struct Time {
    double in_all = 0;
    double not_sampled = 0;
  };

  std::array<StackCounts, static_cast<std::size_t>(EventKind::calls) + 1> by_kind_;
  std::vector<Time> by_event_;
};

// What to do about stacks that end so, given how `profile` was recorded.
std::string_view remedy_for(StackEnd end, const Profile& profile);

}  // namespace rootward
