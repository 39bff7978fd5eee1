// Every call of chosen functions, from probes.
#pragma once

#include "collectors/calls/call_source.h"
#include "collectors/collector.h"

namespace rootward {

class CallCollector final : public Collector {
 public:
  explicit CallCollector(CallTraceOptions options);
  ~CallCollector() override;

  Stacks stacks() const override { return Stacks::none; }
  Result<> attach(CollectorContext& run) override;
  bool has_results() const override { return source_->has_probed(); }
  void after_batch() override;

  // The open calls of each thread are a stack that is being built.
  bool list_held(std::vector<Sample*>& /*held*/) override { return false; }
  Result<> finish(const StackQuality& quality, u64 length) override;

 private:
  class HitReplay;

  const CallTraceOptions options_;
  Profile* profile_ = nullptr;
  std::unique_ptr<HitReplay> replay_;
  const CallSource* source_ = nullptr;
};

}  // namespace rootward
