// The command that we launch. It waits before its exec, so that events can be opened on it first.
#pragma once

#include <functional>
#include <memory>
#include <vector>

#include "os/group_witness.h"

namespace rootward {

struct Launch {
  std::vector<std::string> command;
  std::string user;               // A name or a number; empty for ourselves.
  bool stdout_to_stderr = false;  // For when our own results go to standard output.
};

// The command, as a process sees it that is its parent in our stead.
struct FosteredCommand {
  // To be called once it has exited. Tells us how.
  void reap() const;

  i32 pid = -1;
  int reports = -1;  // A descriptor that must stay open until then.
};

class Child {
 public:
  // All that such a process does. It inherits the command's orphans too.
  using FosterParent = std::function<void(const FosteredCommand&)>;

  // To be called before any thread is started.
  static Result<std::unique_ptr<Child>> fork(const Launch& launch, const SignalWatch& signals,
                                             const FosterParent& foster = {});
  Child(const Child&) = delete;
  ~Child();

  i32 pid() const { return pid_; }

  // The caller is to wait for it. -1 if there is none.
  i32 foster_parent() const { return foster_parent_; }

  // Lets the child exec the command. Fails if the exec does.
  Result<> release();

  // The exit status as a shell gives it, so 128 + N after signal N. Nothing while the command runs.
  std::optional<int> exit_status();

  // In nanoseconds, with the children that it waited for. 0 until exit_status() has seen it end.
  u64 cpu_time() const { return cpu_time_; }

  // Forwards a signal that we received, unless the command received it too.
  void pass_on(const SignalWatch::Signal& signal);

  // Sends SIGTERM, unless the command has had one.
  void terminate();

 private:
  Child() = default;
  Result<> fork_through(const FosterParent& foster, const std::function<void()>& become_command);

  i32 pid_ = -1;
  i32 foster_parent_ = -1;
  UniqueFd reports_;  // From the foster parent, while it lives.
  std::string program_;
  UniqueFd channel_;  // We send a byte to release it, and it sends an errno back if it fails.
  std::optional<int> status_;
  u64 cpu_time_ = 0;
  std::unique_ptr<GroupWitness> witness_;
  bool has_had_sigterm_ = false;
};

}  // namespace rootward
