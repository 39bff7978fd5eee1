// Samples without BPF: the kernel's stack dumps, frame-pointer chains or branch records.
#pragma once

#include <unordered_map>

#include "capture/copied_sample.h"
#include "collectors/cpu/sample_intake.h"
#include "formats/perf/records.h"
#include "process/live_process.h"

namespace rootward {

// The fields that each of its events must sample. The identifier comes first in a record.
constexpr u64 kKernelSampleFields =
    PERF_SAMPLE_IDENTIFIER | PERF_SAMPLE_IP | PERF_SAMPLE_TID | PERF_SAMPLE_TIME | PERF_SAMPLE_CPU;

// The kernel does not clamp a chain to its record's 16-bit size, but lets the size wrap. This
// leaves room for the header, those fields, the period, the chain's length and two markers,
// and on aarch64 for the link register and its ABI.
constexpr u64 kDeepestKernelChain =
    (perf::kLargestRecord - perf::kRecordHeaderSize) / 8 - 6 - 3 - (kHostArch == Arch::aarch64 ? 2 : 0);

// A record larger than its ring is never written.
constexpr u64 kSmallestSampleRing = 128 << 10;

class KernelSampler final : public Source {
 public:
  // `chains_lack_user_side`: the kernel's settings leave it out of samples in the kernel.
  KernelSampler(Session& session, PerfRings rings, const std::vector<SampledEvent>& events, u64 stack_budget,
                bool chains_lack_user_side);

  Result<> open(const EventScope& scope) override { return events_.open(scope); }
  Result<> start() override;
  Result<> on_cpu_online(int cpu) override { return events_.reopen(cpu); }
  void stop() override;
  std::vector<int> wakeup_descriptors() const override { return rings_.descriptors(); }
  bool wants_wakeups() const override { return intake_.shedding() == 1; }
  void drain(RecordQueue& queue) override;
  void report(ErrorCounts& counts) const override;

 private:
  struct ThreadStack {
    u64 start = 0;
    u64 end = 0;
    u64 next_read = 0;
  };

  std::unique_ptr<CopiedSample> read_sample(Bytes record, RecordQueue& queue);
  void ask_for_losses();
  void count_losses(std::optional<u64> full_since, u64 drain_start,
                    std::span<const std::unique_ptr<CopiedSample>> samples, RecordQueue& queue);
  void read_user_side(const perf_event_attr& attribute, CopiedSample& sample) const;
  void read_stack_again(const std::vector<CopiedSample*>& samples);
  void adjust_shedding();
  ThreadStack& stack_of(const CopiedSample& sample);

  PerfRings rings_;
  SampledEvents events_;
  SampleIntake intake_;
  const u64 stack_budget_;
  const bool chains_lack_user_side_;
  perf::SampleRecord parsed_;
  std::unordered_map<i32, ThreadStack> stacks_;
  std::map<i32, std::vector<MapsLine>> maps_;  // By pid. One reading serves all its threads for a while.
  u64 maps_expiry_ = 0;
  const bool has_priority_;
  u64 calm_since_ = 0;
  u64 announced_losses_ = 0;  // By records in the rings.
  u64 read_losses_ = 0;
  u64 earliest_comparison_ = 0;
  u64 counted_losses_ = 0;
  u64 drained_at_ = 0;
  bool is_stopped_ = false;
  bool was_denied_memory_ = false;
};

}  // namespace rootward
