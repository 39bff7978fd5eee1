// The recorder's side of bpf/capture.bpf.h: loads a program that copies stacks, and reads its rings.
#pragma once

#include <functional>

#include "capture/bpf_object.h"
#include "capture/bpf_ring.h"
#include "capture/sample_assembler.h"
#include "capture/shared_maps.h"
#include "os/clock.h"
#include "os/kernel_settings.h"

namespace rootward {

constexpr u64 kDefaultStackBudget = 8 << 20;
constexpr u64 kLargestStackBudget = 256 << 20;

struct CaptureOptions {
  u64 stack_budget = kDefaultStackBudget;
  u64 ring_bytes = 0;  // At least this; it also grows with the budget and the number of CPUs.
  bool with_kernel_frames = true;
  bool only_at_user_boundaries = false;  // Its programs run at system calls and uprobes, and nowhere else.
};

class BpfCapture {
 public:
  // `header` has the event and value that the program sent; the sample's own are for the receiver to set.
  using OnSample = std::function<void(const rw_sample& header, std::unique_ptr<CopiedSample> sample)>;
  using OnOwnRecord = std::function<void(Bytes record)>;

  // `prepare` sets the program's own constants. The error says why BPF cannot be used, and what would help.
  static Result<std::unique_ptr<BpfCapture>> load(std::string_view image, const CaptureOptions& options,
                                                  SharedMaps& maps,
                                                  const std::function<Result<>(BpfObject&)>& prepare);
  ~BpfCapture();

  const BpfObject& object() const { return object_; }
  std::vector<int> wakeup_descriptors() const;

  // Reads what the rings hold now, and no more, however fast they are filled. Records keep their order only
  // within a ring.
  void drain(const OnSample& on_sample, const OnOwnRecord& on_own_record = {});

  // Whether every sample is to make wakeup_descriptors() readable.
  void wake_at_samples(bool wakes) {
    __atomic_store_n(&losses_->is_recorder_asleep, wakes, __ATOMIC_SEQ_CST);
  }

  u64 lost() const;
  u64 lost_ends() const { return __atomic_load_n(&losses_->ends, __ATOMIC_RELAXED); }

  // Tells of the samples that were lost since the last call, by when they were taken.
  void take_losses(const std::function<void(u64 time, u64 samples)>& on_loss);

 private:
  explicit BpfCapture(BpfObject object) : object_(std::move(object)) {}

  BpfObject object_;
  std::vector<BpfRing> rings_;
  std::optional<SampleAssembler> assembler_;
  rw_losses* losses_ = nullptr;  // Shared with the program.
  u64 losses_taken_ = 0;
  u64 losses_taken_at_ = monotonic_now();
};

// Why this user or kernel cannot load such a program, if that can be told without trying.
std::optional<Error> bpf_obstacle(const KernelSettings& kernel, bool only_at_user_boundaries = false);

}  // namespace rootward
