// What each watched process may read, kept for those that end before we get to their mappings.
#pragma once

#include <unordered_map>

#include "binary/process_view.h"

namespace rootward {

// Events come in time order.
class ProcessViews {
 public:
  // Our own child, whose birth no record tells of.
  void add_launched(i32 pid);

  void on_task(const TaskEvent& task);

  // Never null.
  ProcessView::Ptr at(const MappingEvent& mapping);

 private:
  struct Known {
    ProcessView::Ptr view;
    u64 looked_at = 0;  // 0 while the view is the parent's.
    bool has_exited = false;
    bool is_unchecked = false;  // It has not been looked at since its exec.
  };

  ProcessView::Ptr view_for_child(i32 parent);

  std::unordered_map<i32, Known> processes_;
  u64 next_sweep_ = 0;
  u64 sweeps_ = 0;
};

}  // namespace rootward
