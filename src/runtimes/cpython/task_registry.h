// Finds a running process's asyncio tasks and event loops, where all_tasks() and get_running_loop() do.
#pragma once

#include "runtimes/cpython/code_object.h"

namespace rootward::cpython {

class TaskRegistry {
 public:
  // `runtime` is the address of _PyRuntime.
  TaskRegistry(const cpython_plan& plan, u64 runtime, i32 pid) : plan_(plan), runtime_(runtime), pid_(pid) {}

  struct Listing {
    std::vector<u64> tasks;          // Each once. The process goes on, so some may be no tasks any more.
    std::vector<u64> running_loops;  // Sorted. From 3.13 on, among other words of the threads' states.
  };

  // `read` must fail in the end.
  Listing list(const ReadMemory& read);

 private:
  u64 main_interpreter(const ReadMemory& read) const;
  u64 look_up(const ReadMemory& read, u64 dictionary, std::string_view name) const;
  void add_from_set(const ReadMemory& read, u64 interpreter, std::vector<u64>& tasks);
  void add_from_thread(const ReadMemory& read, u64 thread, std::vector<u64>& tasks);
  bool is_task_node(const ReadMemory& read, u64 node);
  void add_running_loop(const ReadMemory& read, u64 thread, std::vector<u64>& loops);

  const cpython_plan& plan_;
  const u64 runtime_;
  const i32 pid_;

  u64 own_pid_ = 0;       // As the process itself sees it.
  u64 module_ = 0;        // asyncio.tasks, up to 3.13.
  u64 module_count_ = 0;  // When that was last looked for.
  u64 list_offset_ = 0;   // From 3.14: of the list's head in a thread's state,
  u64 node_offset_ = 0;   // and of its node in a task.
};

}  // namespace rootward::cpython
