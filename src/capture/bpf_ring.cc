#include "capture/bpf_ring.h"

#include <bpf/bpf.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <bit>
#include <cerrno>
#include <future>

namespace rootward {
namespace {

constexpr const char* kSmallerRings = "Lower --buffer or --stack-budget.";

Result<BpfRing> add_ring(u32 group, u64 size, int more_rings) {
  UniqueFd ring(bpf_map_create(BPF_MAP_TYPE_RINGBUF, "rw_ring", 0, 0, size, nullptr));
  if (const int descriptor = ring.get();
      !ring || bpf_map_update_elem(more_rings, &group, &descriptor, 0) != 0)
    return system_error("cannot make a BPF ring", errno, kSmallerRings);
  return BpfRing::map(std::move(ring), size);
}

}  // namespace

rw_config size_buffers(u64 cpus, u64 ring_bytes, u64 stack_budget) {
  constexpr u64 kSmallestRing = 16 << 20;
  constexpr u64 kAllMirrors = 64 << 20;
  constexpr u64 kFewestSlots = 32;
  constexpr u64 kMostSlots = 512;
  rw_config config{};
  config.ring_count = (cpus + RW_CPUS_IN_GROUP - 1) / RW_CPUS_IN_GROUP;
  config.ring_bytes =
      std::bit_ceil(std::max<u64>({kSmallestRing, ring_bytes / config.ring_count, 2 * stack_budget}));
  config.wakeup_bytes = config.ring_bytes / 16;
  config.mirror_slots =
      std::clamp<u64>(std::bit_floor(kAllMirrors / RW_PAGE / cpus), kFewestSlots, kMostSlots);
  config.mirrored_cpus = cpus;
  return config;
}

void BpfRing::Unmap::operator()(u8* start) const { ::munmap(start, length); }

Result<BpfRing> BpfRing::map(UniqueFd ring, u64 size) {
  const std::size_t page = ::sysconf(_SC_PAGESIZE);
  const auto map_part = [&](std::size_t offset, std::size_t length, int rights) {
    void* start = ::mmap(nullptr, length, rights, MAP_SHARED, ring.get(), static_cast<off_t>(offset));
    return Mapping(start != MAP_FAILED ? static_cast<u8*>(start) : nullptr, {length});
  };
  BpfRing mapped;
  mapped.consumer_ = map_part(0, page, PROT_READ | PROT_WRITE);
  mapped.producer_ = map_part(page, page + size + RW_LARGEST_RECORD, PROT_READ);
  if (!mapped.consumer_ || !mapped.producer_)
    return system_error("cannot map a BPF ring", errno, kSmallerRings);
  mapped.data_ = mapped.producer_.get() + page;
  mapped.size_ = size;
  mapped.ring_ = std::move(ring);
  return mapped;
}

Result<std::vector<BpfRing>> open_rings(const rw_config& config, int first_ring, int more_rings) {
  // Putting a ring in waits for a grace period of RCU, which they can all share.
  std::vector<std::future<Result<BpfRing>>> others;
  for (u32 group = 1; group < config.ring_count; ++group)
    others.push_back(std::async(std::launch::async, add_ring, group, config.ring_bytes, more_rings));
  std::vector<BpfRing> rings;
  RW_ASSIGN(rings.emplace_back(),
            BpfRing::map(UniqueFd(::fcntl(first_ring, F_DUPFD_CLOEXEC, 0)), config.ring_bytes));
  for (auto& other : others) {
    RW_ASSIGN(rings.emplace_back(), other.get());
  }
  return rings;
}

}  // namespace rootward
