// Samples through the BPF program, which copies the whole used stack.
//
// Clocks tick on whole CPUs, and the program keeps the target's ticks. A timer of a thread's own would start
// from a whole period, and never see a thread that lives for less.
#pragma once

#include "capture/bpf_capture.h"
#include "capture/kernel_chains.h"
#include "capture/target_filter.h"
#include "collectors/cpu/sample_intake.h"

namespace rootward {

Result<std::unique_ptr<BpfCapture>> load_sampler_program(const CaptureOptions& options,
                                                         rw_sampler_config config, const TargetFilter& filter,
                                                         SharedMaps& maps);

class BpfSampler final : public Source {
 public:
  // Follows the target's new threads and children from here on.
  static Result<std::unique_ptr<BpfSampler>> create(const CaptureOptions& options, rw_sampler_config config,
                                                    const std::vector<SampledEvent>& events, Session& session,
                                                    SharedMaps& maps);

  Result<> open(const EventScope& scope) override;
  Result<> start() override;
  Result<> on_cpu_online(int cpu) override { return events_.reopen(cpu); }
  void stop() override;
  std::vector<int> wakeup_descriptors() const override { return capture_->wakeup_descriptors(); }
  bool can_wait() const override { return true; }
  bool is_idle() const override { return is_idle_; }
  void drain(RecordQueue& queue) override;

 private:
  BpfSampler(std::unique_ptr<BpfCapture> capture, const std::vector<SampledEvent>& events, Session& session);

  void take_sample(const rw_sample& header, std::unique_ptr<CopiedSample> sample, RecordQueue& queue);
  void count_skipped_by_kernel(RecordQueue& queue);

  Session& session_;
  std::unique_ptr<BpfCapture> capture_;
  UniqueFd new_tasks_;  // Holds the program on their tracepoint, unless all tasks are watched.
  SampledEvents events_;
  SampleIntake intake_;
  KernelChains kernel_chains_;
  u64 throttles_ = 0;
  u64 skipped_by_kernel_ = 0;
  u64 next_count_ = 0;
  bool is_idle_ = false;
  bool is_stopped_ = false;
};

}  // namespace rootward
