// Catches a running thread at a moment that chance alone has chosen.
//
// A request to stop that comes from another CPU takes microseconds to interrupt the thread, but any system
// call notices it at once. So a thread that makes calls every ten microseconds would be found in one half of
// the time. A timer on the thread's own CPU has no such skid: the caller, who must run there, naps and so
// preempts it.
#pragma once

#include <map>
#include <memory>
#include <random>

#include "os/task_stat.h"

namespace rootward::ptracing {

struct Preemption {
  enum Outcome : u8 {
    caught,
    escaped,      // It has gone to sleep or to another CPU, or we woke only once it let us.
    not_running,  // Another thread had the CPU.
  };

  // To be asked once the thread has stopped. False if it had already been waiting for the CPU.
  bool took_its_cpu() const;

  Outcome outcome = escaped;
  std::shared_ptr<const TaskFile> schedstat{};
  SchedulerTimes times{};
  u64 time = 0;
  u64 latency = 0;
};

class Preempter {
 public:
  Preempter();

  // With `is_urgent`, any moment will do at which the thread is runnable.
  Preemption preempt(i32 pid, i32 tid, bool is_urgent);

 private:
  struct Files {
    TaskFile stat;
    std::shared_ptr<const TaskFile> schedstat;
  };

  bool wakes_on_time(u64 shortest_nap);

  std::map<i32, Files> files_;  // Opening them takes longer than all else before the nap.
  std::minstd_rand random_;
  u64 woke_at_ = 0;
  u64 latency_ = 0;  // Of our waking, at its best lately.
};

}  // namespace rootward::ptracing
