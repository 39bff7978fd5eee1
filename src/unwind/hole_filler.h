// Completes a stack of which some pages could not be copied.
//
// A copy made in an interrupt cannot wait for a page that the kernel is moving
// (compaction, huge pages), has hidden (NUMA balancing) or has swapped out.
// Such a hole has two witnesses: the thread's last whole copy, and the live
// process. A witness counts only if the bytes on both sides of the hole are the
// sample's own, and when both count they must agree, however old one of them is.
#pragma once

#include <functional>
#include <mutex>
#include <unordered_map>

#include "unwind/walker.h"

namespace rootward {

// Safe to share between threads.
class HoleFiller {
 public:
  struct LiveProcess {
    std::function<std::size_t(u64 address, std::span<u8> into)> read;
    std::function<u64()> now;
  };

  // For a capture whose walk reached the root without help.
  void remember(i32 tid, u64 time, const Capture& capture);

  // For one whose walk did not. Returns whether `walk` was replaced by one that does.
  bool fill(CodeMap& code, SiteCache& sites, const LiveProcess& live, i32 tid, u64 time,
            const Capture& capture, Walk& walk);

 private:
  struct Copy {
    u64 time = 0;
    std::size_t size = 0;
    std::vector<Segment> segments;
    std::shared_ptr<const void> owner;
  };

  void forget_old_copies(u64 time);
  std::optional<Copy> last_copy(i32 tid);

  std::mutex mutex_;
  std::unordered_map<i32, Copy> copies_;  // By thread.
  std::size_t copied_bytes_ = 0;
  u64 next_sweep_ = 0;
};

}  // namespace rootward
