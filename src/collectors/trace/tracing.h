// Adds traced events and time off the CPU to a live run.
#pragma once

#include "collectors/trace/hit_collector.h"
#include "collectors/trace/kernel_chains.h"
#include "collectors/trace/tracer.h"
#include "collectors/trace/wait_collector.h"

namespace rootward::trace {

// It must last until the run has ended. Every hit that has a stack becomes a sample.
class Tracing final : public Receiver {
 public:
  // `listener` may be null.
  static Result<std::unique_ptr<Tracing>> add_to(LiveRun& run, TraceOptions options, HitListener* listener);

  u64 hits() const { return hits_.count(); }

  void on_report(const Report& report, std::unique_ptr<CopiedSample> sample) override;
  void on_progress(u64 time) override { waits_->on_progress(time); }
  void on_moment(const rw_piece& moment) override { waits_->on_moment(moment); }
  void on_stop(u64 time) override;

 private:
  Tracing(LiveRun& run, TraceOptions options, HitListener* listener);

  const TraceOptions options_;
  KernelChains kernel_chains_;
  HitCollector hits_;
  std::optional<WaitCollector> waits_;
};

}  // namespace rootward::trace
