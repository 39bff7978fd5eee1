// Completes one thread's stacks where the kernel's dump ends before the root.
//
// There are two witnesses to the older frames: the thread's last stack that
// reached the root, and a copy read from the live process just after the
// sample. A witness counts only if it agrees with the oldest frames of the
// dump. That alone is weak in a recursion, whose frames all look alike, so when
// both count they must also agree with each other, however old one of them is:
// the path would otherwise have had to change and change back between them.
// A copy that comes late may have missed just that, so the samples that waited
// for it are never joined on one witness's word.
#pragma once

#include "unwind/walker.h"

namespace rootward {

// How far from its sample a witness may be, in nanoseconds.
constexpr u64 kWitnessReach = 100'000'000;

class StackJoiner {
 public:
  // `walk` is that of `capture`, with waypoints. Returns whether it was completed.
  bool join(CodeMap& code, SiteCache& sites, const Capture& capture, u64 time, Walk& walk);

 private:
  struct Witness {
    Walk walk;
    u64 time = 0;  // When its older frames were on the stack; 0 if there is no witness.
  };

  bool walk_later_copy(CodeMap& code, SiteCache& sites, const Capture& capture, const Walk& cut);

  Witness earlier_;
  Witness ahead_;           // Seen in a later copy, and becomes earlier_ once samples have passed its time.
  u64 late_copy_time_ = 0;  // Of the last copy that was out of some sample's reach.
  Walk scratch_;
};

}  // namespace rootward
