// Something in the kernel that produces records while a session runs.
#pragma once

#include "capture/live_record.h"

namespace rootward {

// The arguments of perf_event_open that say what an event watches.
struct Place {
  i32 pid = -1;  // A thread, -1 for all, or a cgroup's descriptor.
  int cpu = -1;
  bool is_cgroup = false;
  bool inherit = false;
  bool starts_at_exec = false;
};

// What went amiss, so far.
struct Mishaps {
  u64 lost = 0;
  std::map<std::string, u64> counters;
  std::vector<std::string> notes;
};

// All calls come from the draining thread.
class Source {
 public:
  virtual ~Source() = default;

  // Called for each thread and CPU that is to be watched, before start().
  virtual Result<> open(const Place& /*place*/) { return {}; }

  // A launched command has not yet been let go at start().
  virtual Result<> start() { return {}; }

  // One more drain() follows.
  virtual void stop() {}

  // Descriptors that become readable when drain() should not wait for its timer.
  virtual std::vector<int> wakeup_descriptors() const { return {}; }

  // Whether its records lose nothing by lying for 50 ms, which wakes us less often.
  virtual bool can_wait() const { return false; }

  virtual void drain(RecordQueue& queue) = 0;

  // Adds its totals.
  virtual void report(Mishaps& mishaps) const = 0;
};

}  // namespace rootward
