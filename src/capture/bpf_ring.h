// The rings through which BPF programs send their records: one for each group of CPUs. On a ring that all
// shared, a large machine's CPUs would queue for its lock, and in an NMI lose their samples instead.
#pragma once

#include <linux/bpf.h>

#include <vector>

#include "bpf/wire.h"
#include "os/file.h"

namespace rootward {

// The fields that give the number and the sizes of the rings and mirrors. `ring_bytes` is the least for all
// rings together.
rw_config size_buffers(u64 cpus, u64 ring_bytes, u64 stack_budget);

// libbpf's own reader returns only when the ring is empty, which under a flood of probes is never.
class BpfRing {
 public:
  static Result<BpfRing> map(UniqueFd ring, u64 size);

  int descriptor() const { return ring_.get(); }

  // Calls on_record(Bytes) for what the ring holds now, and no more.
  template <class OnRecord>
  void drain(OnRecord on_record) {
    auto* consumed = reinterpret_cast<u64*>(consumer_.get());
    const u64 end = __atomic_load_n(reinterpret_cast<const u64*>(producer_.get()), __ATOMIC_ACQUIRE);
    for (u64 position = *consumed; position < end;) {
      const u8* header = data_ + (position & (size_ - 1));
      const u32 word = __atomic_load_n(reinterpret_cast<const u32*>(header), __ATOMIC_ACQUIRE);
      if ((word & BPF_RINGBUF_BUSY_BIT) != 0) break;
      const Bytes record(header + BPF_RINGBUF_HDR_SZ, word & ~u32{BPF_RINGBUF_DISCARD_BIT});
      position += (BPF_RINGBUF_HDR_SZ + record.size() + 7) & ~u64{7};
      __builtin_prefetch(data_ + (position & (size_ - 1)));
      if ((word & BPF_RINGBUF_DISCARD_BIT) == 0) on_record(record);
      __atomic_store_n(consumed, position, __ATOMIC_RELEASE);
    }
  }

 private:
  struct Unmap {
    void operator()(u8* start) const;
    std::size_t length;
  };
  using Mapping = std::unique_ptr<u8, Unmap>;

  UniqueFd ring_;
  Mapping consumer_;
  Mapping producer_;
  const u8* data_ = nullptr;  // Its start is mapped again behind its end, so that no record wraps.
  u64 size_ = 0;
};

// Maps a loaded object's first ring, and makes the others.
Result<std::vector<BpfRing>> open_rings(const rw_config& config, int first_ring, int more_rings);

}  // namespace rootward
