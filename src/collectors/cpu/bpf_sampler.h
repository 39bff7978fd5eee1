// Samples through the BPF program, which copies the whole used stack.
#pragma once

#include "capture/bpf_capture.h"
#include "collectors/cpu/sampled_events.h"

namespace rootward {

Result<std::unique_ptr<BpfCapture>> load_sampler_program(const CaptureOptions& options,
                                                         rw_sampler_config config,
                                                         ProcessSettingsMap& processes);

class BpfSampler final : public Source {
 public:
  // `rings` receive the kernel's notices of throttling.
  BpfSampler(std::unique_ptr<BpfCapture> capture, std::vector<SampledEvent> events, const PerfRings& rings)
      : capture_(std::move(capture)), events_(std::move(events), rings) {}

  Result<> open(const EventScope& scope) override;
  Result<> start() override;
  void stop() override { events_.disable(); }
  std::vector<int> wakeup_descriptors() const override { return {capture_->wakeup_descriptor()}; }
  bool can_wait() const override { return true; }
  void drain(RecordQueue& queue) override;
  void report(Mishaps& mishaps) const override;

 private:
  std::unique_ptr<BpfCapture> capture_;
  SampledEvents events_;
  u64 dropped_ = 0;
  u64 skipped_ticks_ = 0;
};

}  // namespace rootward
