// Reads the stacks of the asyncio tasks that are waiting, from a process that goes on running.
#pragma once

#include <random>

#include "runtimes/cpython/code_names.h"
#include "runtimes/cpython/task_registry.h"

namespace rootward::cpython {

class TaskReader {
 public:
  // `runtime` is the address of _PyRuntime.
  TaskReader(const cpython_plan& plan, u64 runtime, CodeNames& names, Host& host)
      : plan_(plan), registry_(plan, runtime, host.pid()), names_(names), host_(host) {}

  void list(const std::function<void(const ParkedTask&)>& visit);

 private:
  struct Reading {
    bool operator==(const Reading& other) const;

    u64 coroutine = 0;
    u64 future = 0;
    bool is_runnable = false;
    std::vector<cpython_record> records{};  // Empty if the task is running or done.
  };

  Reading read_task(const ReadMemory& read, u64 task);
  bool is_woken(const ReadMemory& read, u64 future) const;
  void report(const Reading& task, std::size_t times, const std::function<void(const ParkedTask&)>& visit);

  const cpython_plan& plan_;
  TaskRegistry registry_;
  CodeNames& names_;
  Host& host_;
  std::vector<u64> running_loops_;
  u64 coroutine_offset_ = 0;
  std::vector<FrameId> frames_;
  std::minstd_rand random_{std::random_device{}()};
};

}  // namespace rootward::cpython
