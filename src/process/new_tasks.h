// Finds the processes and threads that have been born, where no event tells of them.
//
// Ids are given out in order, so those since the last look are tried one by one. /proc is listed only now and
// then, for what that misses.
#pragma once

#include <vector>

#include "base/bytes.h"

namespace rootward {

class NewTasks {
 public:
  struct Task {
    i32 pid = 0;
    i32 tid = 0;
    i32 parent = 0;  // Of its process.
  };

  struct Found {
    std::vector<Task> tasks;     // Some may have been found before. The first look gives every process.
    bool lacks_threads = false;  // The caller is to list the threads of the processes that it cares about.
  };

  Found look(u64 now);

  // No task up to this id is still to be found. 0 if ids tell nothing here.
  i32 newest_known() const { return newest_known_; }

 private:
  i32 newest_tried_ = 0;
  i32 newest_known_ = 0;
  std::vector<i32> absent_;  // They have gone already, or are still being made.
  std::vector<i32> listed_;
  u64 next_listing_ = 0;
};

}  // namespace rootward
