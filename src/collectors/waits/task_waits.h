// The waits of one process's parked tasks, from looks at them.
//
// Nothing tells when a task parks or goes on, so a change between two looks counts from halfway between them.
// That favours neither state, even if the looks are rarer in one. Tasks with the same stack and labels are
// not told apart: one sample stands for all that came and went together, for as long as they were seen.
#pragma once

#include "model/profile.h"

namespace rootward {

class TaskWaits {
 public:
  // What the first look finds counts from `start`.
  explicit TaskWaits(u64 start) : looked_at_(start) {}

  // `found` has a sample for each task, with a count above 1 if it stands for others too. The look counts
  // only once settle() has passed `time`, since until then the process may turn out to have ended before it.
  void add_look(u64 time, std::vector<Sample> found);
  bool has_unsettled_look() const { return look_time_ != 0; }

  // The process still ran its program at `time`. Gives the waits that have ended.
  void settle(u64 time, SampleSink& sink);

  // Also gives the other waits, as far as they have gone by `time`, with these flags added.
  void cut(u64 time, u8 flags, SampleSink& sink);

  void list_held(std::vector<Sample*>& held);

 private:
  std::vector<Sample> open_;  // Each from its time on.
  std::vector<Sample> look_;
  u64 look_time_ = 0;
  u64 looked_at_;
  u64 counted_until_ = 0;
  bool is_first_ = true;
};

}  // namespace rootward
