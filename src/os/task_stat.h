// The lines that /proc has for a process or a thread in "stat" and "schedstat", cheap enough to read often.
#pragma once

#include "os/file.h"

namespace rootward {

// A small file of /proc that is kept open. It stays with its task, even if the id is used again.
class TaskFile {
 public:
  TaskFile() = default;
  TaskFile(i32 pid, std::string_view name);
  TaskFile(i32 pid, i32 tid, std::string_view name);

  // Empty once the task has gone. The text lasts until the calling thread's next read.
  std::string_view read() const;

 private:
  UniqueFd fd_;
};

struct TaskStat {
  // The kernel's PF_ flags.
  static constexpr u64 kExiting = 0x4;
  static constexpr u64 kIoWorker = 0x10;
  static constexpr u64 kForkedWithoutExec = 0x40;
  static constexpr u64 kSignalled = 0x400;

  // Nothing if the task has gone.
  static std::optional<TaskStat> read(const TaskFile& file);

  bool is_runnable() const { return state == 'R'; }
  bool is_dead() const { return state == 'Z' || state == 'X'; }

  // Whether we may not look into it, as into a set-user-id program.
  bool is_private() const { return start_code == 1; }

  // Whether it is a helper that its parent has cloned in order to be stopped by it, as LeakSanitizer and
  // crash reporters do. Those ask for no signal when they exit, so that the program never hears of them.
  bool is_inspector() const { return exit_signal == 0 && (flags & kForkedWithoutExec) != 0; }

  std::string comm;
  char state = 0;
  i32 parent = 0;
  u64 flags = 0;
  u64 faults = 0;
  u64 cpu_time = 0;           // In nanoseconds like the next two, but counted in hundredths of a second.
  u64 kernel_time = 0;        // A part of that.
  u64 children_cpu_time = 0;  // Of those that it has waited for.
  u64 start_code = 0;         // 0 while it has no program, like the next two.
  u64 start_stack = 0;
  u64 environment_end = 0;
  u64 exit_signal = 0;  // Of no meaning, but not 0, for a thread.
  u32 cpu = 0;
};

// A thread's totals. All are 0 if the kernel does not keep them.
struct SchedulerTimes {
  static SchedulerTimes read(const TaskFile& file);

  bool operator==(const SchedulerTimes&) const = default;

  u64 ran = 0;     // In nanoseconds. It is up to a scheduler's tick behind while the thread runs.
  u64 waited = 0;  // For a CPU. A wait is added when it ends.
  u64 turns = 0;   // How often it got a CPU.
};

// The id that our pid namespace gave out last; 0 if that cannot be told.
i32 newest_task_id();

}  // namespace rootward
