#include "process/new_tasks.h"

#include <algorithm>

#include "os/process_status.h"
#include "os/task_stat.h"
#include "process/live_process.h"

namespace rootward {

NewTasks::Found NewTasks::look(u64 now) {
  constexpr u64 kListingInterval = 250'000'000;
  constexpr i32 kMostTried = 256;
  Found found;
  const auto add = [&found](i32 tid) {
    const ProcessStatus status(std::to_string(tid));
    const auto number = [&](std::string_view name) {
      return static_cast<i32>(status.last_number(name).value_or(0));
    };
    if (status) found.tasks.push_back({number("Tgid"), tid, number("PPid")});
    return static_cast<bool>(status);
  };
  for (const i32 tid : std::exchange(absent_, {})) add(tid);

  const i32 newest = newest_task_id();
  const i32 before = std::exchange(newest_tried_, newest);
  const bool are_few = before != 0 && newest >= before && newest - before <= kMostTried;
  newest_known_ = are_few ? before : newest;
  for (i32 tid = before + 1; are_few && tid <= newest; ++tid) {
    if (add(tid))
      newest_known_ = tid;
    else
      absent_.push_back(tid);
  }
  if (are_few && now < next_listing_) return found;

  next_listing_ = now + kListingInterval;
  found.lacks_threads = true;
  const std::vector<i32> known = std::exchange(listed_, numbered_entries("/proc"));
  std::ranges::sort(listed_);
  for (const i32 pid : listed_)
    if (!std::ranges::binary_search(known, pid)) add(pid);
  return found;
}

}  // namespace rootward
