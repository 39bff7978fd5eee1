// Chooses samples by their labels.
#pragma once

#include <set>

#include "base/result.h"
#include "model/profile.h"

namespace rootward {

// A sample must have every key, with any one of its values. An empty value stands for no such label.
using LabelConditions = std::map<std::string, std::set<std::string>>;

// Adds "KEY=VALUE".
Result<> add_label_condition(std::string_view text, LabelConditions& conditions);

// Besides its own labels, a sample has those that an export to pprof gives it: comm, pid, tid, stack and
// host.
class LabelFilter final : public SampleSink {
 public:
  LabelFilter(const LabelConditions& conditions, const Profile& profile, SampleSink& next)
      : conditions_(conditions), profile_(profile), next_(next) {}

  void add(const Sample& sample) override;
  void add_all(std::span<const Sample> samples) override;

  u64 kept() const { return kept_; }

  // Sentences that say which values the samples had for the keys that were asked for.
  std::string describe_values_seen() const;

 private:
  bool matches(const Sample& sample);

  const LabelConditions& conditions_;
  const Profile& profile_;
  SampleSink& next_;
  HashMap<std::array<u32, 4>, bool> verdicts_;
  Labels values_seen_;
  u64 kept_ = 0;
};

}  // namespace rootward
