#include "os/priority.h"

#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/bytes.h"

namespace rootward {

bool set_nice(int value) { return ::setpriority(PRIO_PROCESS, ::gettid(), value) == 0; }

void lower_priority_to(int nice) {
  if (::getpriority(PRIO_PROCESS, ::gettid()) < nice) set_nice(nice);
}

void ask_for_short_time_slices() {
  // The kernel's struct sched_attr, whose header clashes with the C library's.
  struct {
    u32 size;
    u32 policy;
    u64 flags;
    i32 nice;
    u32 priority;
    u64 runtime;
    u64 deadline;
    u64 period;
  } attributes{};
  if (::syscall(SYS_sched_getattr, 0, &attributes, sizeof attributes, 0) != 0) return;
  attributes.runtime = 100'000;
  ::syscall(SYS_sched_setattr, 0, &attributes, 0);
}

}  // namespace rootward
