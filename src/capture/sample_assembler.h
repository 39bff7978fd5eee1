// Puts samples together from the pieces that a BPF program sends, and keeps the recorder's side of the
// mirrors (bpf/mirror.bpf.h).
#pragma once

#include <deque>

#include "capture/copied_sample.h"

namespace rootward {

class SampleAssembler {
 public:
  // `mirror_slots` fill whole groups. `kernel_frame_limit` is how many of the kernel's frames a sample can
  // have.
  SampleAssembler(u64 mirror_slots, u64 kernel_frame_limit)
      : mirror_slots_(mirror_slots), kernel_frame_limit_(kernel_frame_limit) {}

  // Takes each record of a type below RW_FIRST_OWN_TYPE, in the order of its ring. True if it is an
  // rw_sample, which is then to be given to finish().
  bool add(Bytes record);

  // Null if a piece is missing.
  std::unique_ptr<CopiedSample> finish(const rw_sample& header);

 private:
  using Key = std::array<u64, 2>;  // The thread and the time.

  struct Assembly {
    Key key{};
    u32 pieces = 0;
    std::unique_ptr<CopiedSample> sample;
  };

  void turn_to(const rw_piece& piece);
  void add_pages(Bytes record);
  void complete(const rw_sample& header, CopiedSample& sample) const;

  const u64 mirror_slots_;
  const u64 kernel_frame_limit_;
  std::vector<std::vector<std::shared_ptr<const PageGroup>>>
      mirrors_;  // By CPU. Each is made when it is first used.

  // A sample's pieces mostly come one after the other.
  Assembly current_;
  HashMap<Key, Assembly> interrupted_;
  std::deque<Key> interruptions_;  // Oldest first, so that the pieces of lost samples can be dropped.
};

}  // namespace rootward
