// The recorder's side of bpf/capture.bpf.h: loads a program that copies stacks, and reads its ring.
#pragma once

#include <functional>
#include <unordered_map>

#include "bpf/wire.h"
#include "capture/bpf_object.h"
#include "capture/copied_sample.h"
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
  int wakeup_descriptor() const;

  // Reads what the ring holds now, and no more, however fast it is filled.
  void drain(const OnSample& on_sample, const OnOwnRecord& on_own_record = {});

  u64 lost() const;
  u64 lost_ends() const { return __atomic_load_n(&losses_->ends, __ATOMIC_RELAXED); }

  // Tells of the samples that were lost since the last call, by when they were taken.
  void take_losses(const std::function<void(u64 time, u64 samples)>& on_loss);

 private:
  struct Assembly {
    u64 time = 0;
    u32 pieces = 0;
    std::unique_ptr<CopiedSample> sample;
  };

  explicit BpfCapture(BpfObject object) : object_(std::move(object)) {}
  Result<> map_ring(u64 size);
  void read_piece(Bytes record, const OnSample& on_sample);
  void complete(const rw_sample& header, CopiedSample& sample) const;

  BpfObject object_;
  u64 ring_bytes_ = 0;
  u64* consumer_position_ = nullptr;
  const u8* producer_page_ = nullptr;  // The data follows, mapped twice so that no record wraps.
  u64 kernel_frame_limit_ = 0;
  std::unordered_map<u32, Assembly> assemblies_;  // By thread.
  rw_losses* losses_ = nullptr;                   // Shared with the program.
  u64 losses_taken_ = 0;
  u64 losses_taken_at_ = monotonic_now();
};

// Why this user or kernel cannot load such a program, if that can be told without trying.
std::optional<Error> bpf_obstacle(const KernelSettings& kernel, bool only_at_user_boundaries = false);

}  // namespace rootward
