// Samples of the time on a CPU, and of other events that the kernel counts.
#pragma once

#include "collectors/collector.h"
#include "collectors/cpu/sampling.h"

namespace rootward {

class PtraceSettings;

class CpuCollector final : public Collector {
 public:
  CpuCollector(SamplingOptions options, bool through_ptrace);
  ~CpuCollector() override;

  Stacks stacks() const override;
  Result<> attach(CollectorContext& run) override;
  Result<> finish(const StackQuality& quality, u64 length) override;

 private:
  const SamplingOptions options_;
  const std::unique_ptr<PtraceSettings> ptrace_settings_;  // Null unless samples come through ptrace.
  Profile* profile_ = nullptr;
  u64 rate_limit_before_ = 0;
};

}  // namespace rootward
