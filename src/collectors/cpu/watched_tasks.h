// The target's processes and threads, followed through /proc. The side band hears of those that get sampled.
#pragma once

#include "capture/ptrace/process_layout.h"
#include "capture/session.h"
#include "collectors/cpu/cpu_presence.h"
#include "collectors/cpu/thread_weight.h"
#include "process/new_tasks.h"

namespace rootward {

struct WatchedProcess {
  WatchedProcess(i32 pid, CodeFiles& files) : layout(pid, files) {}

  ProcessLayout layout;
  u64 rank = 0;  // Above its ancestors'.
  i32 parent = 0;
  u32 threads = 0;
  bool with_all_threads = true;
  bool is_told = false;
};

struct WatchedThread {
  i32 pid = 0;
  i32 tid = 0;
  WatchedProcess* process = nullptr;
  TaskFile stat;
  CpuPresence presence;
  ThreadWeight weight;
  TaskStat last{};  // At the last tick that found it runnable.
  std::optional<std::string> told_name{};

  // These are the sampler's.
  double phase = -1;
  bool is_asked = false;
  bool is_tick_in_doubt = false;  // The last one may not have found it on a CPU.
  bool is_crowded = false;
  double call_allowance = 0;  // Its recent time in the kernel that no sample in a system call stands for.
  std::optional<u64> kernel_time{};
  u32 tries_left = 0;
  u32 failed_stops = 0;  // Since its last sample.
  std::array<u64, 2> stop_costs{};
};

class WatchedTasks {
 public:
  WatchedTasks(Session& session, u64 period) : session_(session), period_(period) {}

  void start();

  // Called just before a thread is removed.
  std::function<void(WatchedThread&, u64 now)> on_gone;

  // Adds those that have been born. Gives the threads that are runnable, and removes those that have gone.
  std::vector<WatchedThread*> look(u64 now);

  WatchedThread* find(i32 tid);
  i32 newest_known_task() const { return new_tasks_.newest_known(); }
  u64 threads_seen() const { return threads_seen_; }

  // Whether another of the target's processes may be about to trace this one, and would fail if we did.
  bool is_wanted_by_tracer(const WatchedThread& thread) const;

  // Queues what has changed in the thread and its process.
  void tell(WatchedThread& thread, u64 time);

  // In nanoseconds: what the whole processes have used since their birth, with the children that have been
  // waited for. It may be too low for a moment, but never too high.
  u64 cpu_time() const;

  // The sum of the threads' ThreadWeight::owed().
  double owed() const;

 private:
  WatchedProcess& add_process(i32 pid, i32 parent);
  void add_thread(i32 pid, i32 tid);
  void add_threads_of(i32 pid);
  void add_new_tasks(u64 now);
  void remove(const WatchedThread& thread, u64 now);
  void add_event(const TaskEvent& task) { session_.side_band().add_task(task, session_.queue()); }

  Session& session_;
  const u64 period_;
  i32 adopter_ = -1;  // The process that the launched command's orphans go to.
  bool has_started_ = false;
  CodeFiles files_;
  NewTasks new_tasks_;
  std::map<i32, WatchedProcess> processes_;
  std::map<i32, WatchedThread> threads_;
  std::vector<i32> inspected_;
  u64 processes_seen_ = 0;
  u64 threads_seen_ = 0;
};

}  // namespace rootward
