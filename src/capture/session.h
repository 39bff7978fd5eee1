// One live recording: its target, its sources, and the loop that drains them.
#pragma once

#include "capture/side_band.h"
#include "capture/target.h"

namespace rootward {

class ThreadStopper;

class Session {
 public:
  // Forks the command, which waits. Until the session is destroyed, the signals
  // that would end us end the recording instead. No other thread may be running.
  static Result<std::unique_ptr<Session>> create(const Target& target);
  ~Session();

  // With all its processes among its pids.
  const Target& target() const;

  // The launched command's pid, or -1.
  i32 child_pid() const;

  // As Child::cpu_time().
  u64 child_cpu_time() const;

  // Whether our threads run ahead of ordinary ones.
  bool has_priority() const;

  // The folder of Target::cgroup, or -1.
  int cgroup_descriptor() const;

  // The CPUs on which events will be opened, once they are online.
  const std::vector<int>& cpus() const;
  SideBand& side_band();

  // Only for a target that is watched through ptrace.
  ThreadStopper& stopper();

  void add(std::unique_ptr<Source> source);

  // Opens every source on the target and starts it, then lets the command go.
  Result<> start();
  u64 start_time() const;

  // Drains into queue() until the target ends, the time is up, a signal comes or stop() is called.
  void run();

  // From any thread, like the next.
  void stop();
  RecordQueue& queue();

  // After run(): if the command is still running, calls `before_waiting` and lets it go on to its end, or
  // until our time is up.
  void outlast_command(const std::function<void()>& before_waiting);

  // After run(): ends a command that is still running. Gives the status that we are to exit with.
  int finish();

 private:
  struct State;

  Session();

  std::unique_ptr<State> state_;
};

}  // namespace rootward
