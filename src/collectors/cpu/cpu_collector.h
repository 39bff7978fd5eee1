// Samples of the time on a CPU, and of other events that the kernel counts.
#pragma once

#include "collectors/collector.h"
#include "collectors/cpu/sampling.h"

namespace rootward {

class CpuCollector final : public Collector {
 public:
  explicit CpuCollector(SamplingOptions options) : options_(std::move(options)) {}

  Stacks stacks() const override;
  Result<> attach(CollectorContext& run) override;
  Result<> finish(const StackQuality& quality, u64 length) override;

 private:
  const SamplingOptions options_;
  Profile* profile_ = nullptr;
  u64 rate_limit_before_ = 0;
};

}  // namespace rootward
