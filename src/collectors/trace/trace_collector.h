// System calls, tracepoints and probes. Every hit that has a stack becomes a sample.
#pragma once

#include "collectors/trace/hit_assembler.h"

namespace rootward::trace {

class TraceCollector final : public Collector {
 public:
  // `listener` may be null.
  TraceCollector(TraceOptions options, HitListener* listener)
      : options_(std::move(options)), listener_(listener) {}

  Stacks stacks() const override;
  Result<> attach(CollectorContext& run) override;
  bool list_held(std::vector<Sample*>& held) override;

  u64 hits() const { return assembler_ ? assembler_->count() : 0; }

 private:
  const TraceOptions options_;
  HitListener* listener_;
  std::optional<HitAssembler> assembler_;
};

}  // namespace rootward::trace
