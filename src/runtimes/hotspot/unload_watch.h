// Whether classes have been unloaded, from the counter that jstat shows. One read
// of it replaces reading every method on a batch of stacks again.
#pragma once

#include "runtimes/hotspot/layout.h"

namespace rootward::hotspot {

// The counter's address, if it is in the given memory that the JVM shares with jstat, or else 0.
u64 find_unload_counter(Target target, u64 start, u64 size);

// Under -XX:-UsePerfData the JVM still counts, for java.lang.management, but in the C heap. This gives the
// counter's address if one of the given words points to the object that owns it, or else 0.
u64 find_private_unload_counter(Target target, u64 start, u64 size);

class UnloadWatch {
 public:
  UnloadWatch(const Layout& layout, Target target);

  // A time, from `until` on, such that no class was unloaded between `since` and
  // then. 0 if one may have been.
  u64 quiet_until(u64 since, u64 until);

  // A time by which all the unloading that we have seen up to now was counted; 0 if there was none.
  u64 last_unloading();

  // The same, but a JVM that unloads classes is taken to have done so whenever we could not
  // watch: just before we attached, and just before it exited.
  u64 last_possible_unloading();

 private:
  Target target_;
  u64 counter_ = 0;
  u64 count_ = 0;
  u64 watched_from_ = 0;
  u64 changed_at_ = 0;
  u64 blind_until_ = 0;
  u64 read_at_ = 0;
};

}  // namespace rootward::hotspot
