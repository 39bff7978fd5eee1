// Something that produces records while a session runs.
#pragma once

#include "capture/live_record.h"
#include "os/perf_event.h"

namespace rootward {

// A source's totals so far.
struct ErrorCounts {
  // Does nothing if `count` is 0.
  void add(const char* counter, u64 count, const char* note) {
    if (count == 0) return;
    counters[counter] += count;
    notes.emplace_back(note);
  }

  u64 lost = 0;
  std::map<std::string, u64> counters;
  std::vector<std::string> notes;
};

// All calls come from the draining thread.
class Source {
 public:
  virtual ~Source() = default;

  // Called for each thread and CPU that is to be watched, before start().
  virtual Result<> open(const EventScope& /*scope*/) { return {}; }

  // A launched command has not yet been let go at start().
  virtual Result<> start() { return {}; }

  // To open again what watches all of that CPU.
  virtual Result<> on_cpu_online(int /*cpu*/) { return {}; }

  // One more drain() follows.
  virtual void stop() {}

  // Descriptors that become readable when drain() should not wait for its timer.
  virtual std::vector<int> wakeup_descriptors() const { return {}; }

  // False while it would rather save the time that waking takes.
  virtual bool wants_wakeups() const { return true; }

  // Whether its records lose nothing by lying for 50 ms, which wakes us less often.
  virtual bool can_wait() const { return false; }

  // Whether it had nothing at the last drain(), and its next record will wake us, so that no timer is needed.
  virtual bool is_idle() const { return false; }

  virtual void drain(RecordQueue& queue) = 0;

  // Adds the totals that it can only poll. What it knows the time of, it tells the queue instead.
  virtual void report(ErrorCounts& /*counts*/) const {}
};

}  // namespace rootward
