#include "capture/bpf_capture.h"

#include <bpf/bpf.h>
#include <bpf/libbpf.h>
#include <fmt/core.h>
#include <linux/capability.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>

#include "capture/bpf_features.h"
#include "capture/page_tables.h"
#include "os/kernel_faults.h"

namespace rootward {
namespace {

Error refusal_of_bpf(const KernelSettings& kernel) {
  if (kernel.under_seccomp)
    return {"a seccomp filter refuses the bpf system call",
            "Allow it in the seccomp profile; Docker's does with --cap-add BPF --cap-add PERFMON."};
  return {"the kernel refuses the bpf system call",
          "Allow it in the security policy, or use a kernel built with CONFIG_BPF_SYSCALL."};
}

Error explain_load_failure(int code) {
  const std::string complaint = BpfObject::complaint();
  const KernelSettings kernel = KernelSettings::read();
  if (code == EPERM && kernel.memlock_limit && !kernel.is_at_least(5, 11))
    return {"the BPF program's maps do not fit in the limit on locked memory",
            "Set ulimit -l to unlimited, or run under sudo."};
  return system_error(
      "the kernel refused the BPF program (" + complaint + ")", code,
      code == EPERM ? "Allow the bpf system call in the seccomp profile or security policy." : "");
}

}  // namespace

std::optional<Error> bpf_obstacle(const KernelSettings& kernel, bool only_at_user_boundaries) {
  // Without the right to ask the verifier, only the version can hint that root would not be enough.
  if (!kernel.has_capability(CAP_SYS_ADMIN) &&
      !(kernel.has_capability(CAP_BPF) && kernel.has_capability(CAP_PERFMON)))
    return Error{"the BPF program needs root, or CAP_BPF with CAP_PERFMON",
                 kernel.is_at_least(5, 10) ? "Run under sudo."
                                           : "Run under sudo, on a kernel with the BPF of Linux 5.10."};
  switch (bpf_level()) {
    case BpfLevel::refused: return refusal_of_bpf(kernel);
    case BpfLevel::too_old:
      return Error{fmt::format("Linux {} lacks features that the BPF program needs", kernel.release),
                   "Use Linux 5.10 or later, built with CONFIG_BPF_EVENTS."};
    case BpfLevel::locked_down:
      return Error{"the kernel's lockdown forbids the BPF program to read the kernel's memory",
                   "Boot with lockdown=integrity."};
    case BpfLevel::baseline:
    case BpfLevel::full: break;
  }
  if (::access("/sys/kernel/btf/vmlinux", R_OK) != 0)
    return Error{"the BPF program needs /sys/kernel/btf/vmlinux",
                 "Mount /sys, or use a kernel built with CONFIG_DEBUG_INFO_BTF."};
  if (!only_at_user_boundaries && can_deadlock_reading_user_memory(kernel))
    return Error{fmt::format("Linux {} can freeze when a BPF program reads user memory from an interrupt or "
                             "under one of the kernel's locks",
                             kernel.release),
                 "Update the kernel: 6.1.36, 6.3.10 and 6.4 have the fix."};
  return std::nullopt;
}

Result<std::unique_ptr<BpfCapture>> BpfCapture::load(std::string_view image, const CaptureOptions& options,
                                                     SharedMaps& maps,
                                                     const std::function<Result<>(BpfObject&)>& prepare) {
  const KernelSettings kernel = KernelSettings::read();
  if (std::optional<Error> obstacle = bpf_obstacle(kernel, options.only_at_user_boundaries)) return *obstacle;
  struct stat pid_namespace {};
  if (::stat("/proc/self/ns/pid", &pid_namespace) != 0)
    return system_error("cannot tell our pid namespace", errno, "Mount /proc.");
  rw_config config = size_buffers(present_cpus().back() + 1, options.ring_bytes, options.stack_budget);
  config.stack_budget = options.stack_budget;
  config.first_open_stack_bound = kFirstOpenStackBound;
  config.pid_namespace = pid_namespace.st_ino;
  config.with_kernel_frames = options.with_kernel_frames ? 1 : 0;
  if (options.stack_budget != 0) config.page_tables = find_page_tables(kernel);

  RW_ASSIGN(BpfObject object, BpfObject::open(image));
  RW_TRY(object.set_constants(".rodata.capture", config));
  object.set_map_size("rw_first_ring", config.ring_bytes);
  object.set_map_size("rw_mirror", config.mirrored_cpus * config.mirror_slots);
  maps.share_with(object);
  RW_TRY(prepare(object));
  if (const int code = object.load(); code != 0) return explain_load_failure(code);
  maps.adopt_from(object);

  std::unique_ptr<BpfCapture> capture(new BpfCapture(std::move(object)));
  const BpfObject& loaded = capture->object_;
  capture->assembler_.emplace(
      config.mirror_slots,
      options.with_kernel_frames ? std::min<u64>(kernel.max_stack, RW_MOST_KERNEL_FRAMES) : 0);
  RW_ASSIGN(capture->rings_, open_rings(config, loaded.map("rw_first_ring"), loaded.map("rw_more_rings")));
  void* losses =
      ::mmap(nullptr, sizeof(rw_losses), PROT_READ | PROT_WRITE, MAP_SHARED, loaded.map("rw_lost"), 0);
  if (losses == MAP_FAILED) return system_error("cannot map the BPF program's counters", errno);
  capture->losses_ = static_cast<rw_losses*>(losses);
  return capture;
}

BpfCapture::~BpfCapture() {
  if (losses_ != nullptr) ::munmap(losses_, sizeof *losses_);
}

void BpfCapture::drain(const OnSample& on_sample, const OnOwnRecord& on_own_record) {
  for (BpfRing& ring : rings_)
    ring.drain([&](Bytes record) {
      if (rootward::load<u32>(record.data()) >= RW_FIRST_OWN_TYPE) return on_own_record(record);
      if (!assembler_->add(record)) return;
      const auto header = rootward::load<rw_sample>(record.data());
      if (std::unique_ptr<CopiedSample> sample = assembler_->finish(header))
        return on_sample(header, std::move(sample));
      __atomic_fetch_add(&losses_->slots[(header.piece.time >> RW_LOSS_SLOT_SHIFT) % RW_LOSS_SLOTS],
                         header.weight, __ATOMIC_RELAXED);
      __atomic_fetch_add(&losses_->total, header.weight, __ATOMIC_RELAXED);
    });
}

std::vector<int> BpfCapture::wakeup_descriptors() const {
  std::vector<int> descriptors;
  for (const BpfRing& ring : rings_) descriptors.push_back(ring.descriptor());
  return descriptors;
}

u64 BpfCapture::lost() const { return __atomic_load_n(&losses_->total, __ATOMIC_ACQUIRE); }

void BpfCapture::take_losses(const std::function<void(u64, u64)>& on_loss) {
  const u64 total = lost();
  const u64 now = monotonic_now();
  const u64 since = std::exchange(losses_taken_at_, now);
  // The program counts in a slot first, so the slots may be ahead of the total but never behind it.
  const u64 newest = now >> RW_LOSS_SLOT_SHIFT;
  const bool has_lapped = newest - (since >> RW_LOSS_SLOT_SHIFT) >= RW_LOSS_SLOTS;
  for (u64 age = 0; age < RW_LOSS_SLOTS && losses_taken_ < total; ++age) {
    const u64 slot = newest - age;
    const u32 samples = __atomic_exchange_n(&losses_->slots[slot % RW_LOSS_SLOTS], 0, __ATOMIC_RELAXED);
    if (samples == 0) continue;
    losses_taken_ += samples;
    // After the circle has been lapped, a slot holds losses of several times.
    const u64 circle = u64{RW_LOSS_SLOTS} << RW_LOSS_SLOT_SHIFT;
    const u64 time = slot << RW_LOSS_SLOT_SHIFT;
    const u64 laps = has_lapped ? (time - since) / circle + 1 : 1;
    for (u64 lap = 0; lap < laps; ++lap)
      on_loss(std::max(since, time - lap * circle), samples * (lap + 1) / laps - samples * lap / laps);
  }
}

}  // namespace rootward
