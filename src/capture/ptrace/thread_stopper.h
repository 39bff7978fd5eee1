// Stops threads of other processes for a moment, in a way that they do not notice.
#pragma once

#include "capture/ptrace/tracer.h"

namespace rootward {

// Why this user cannot trace even a child here; nothing if it can. No other thread may be running.
std::optional<Error> ptrace_obstacle();

// Why we may not trace that process; nothing if we may, or if it has gone.
std::optional<Error> ptrace_obstacle(i32 pid);

// Its helper process must be started before any thread.
class ThreadStopper {
 public:
  // More unanswered requests could fill the channel.
  static constexpr std::size_t kMostRequests = 100;

  // For processes that are running.
  static Result<std::unique_ptr<ThreadStopper>> start();

  // Forks the command, which waits, as the helper's child. All its descendants then stay the helper's, and
  // Yama lets an ordinary user trace no others.
  static Result<std::unique_ptr<ThreadStopper>> start_with(const Launch& launch, const SignalWatch& signals,
                                                           std::unique_ptr<Child>& command);

  ThreadStopper(const ThreadStopper&) = delete;
  ~ThreadStopper();

  i32 helper_pid() const { return helper_; }
  bool has_lost_helper() const { return has_lost_helper_; }

  // Readable when there is an answer.
  int descriptor() const { return channel_.get(); }

  // A thread that waits for a CPU, or in a call that cannot be interrupted, stops only after that.
  // `newest_known_task` is as in ptracing::Request.
  void ask_to_stop(i32 pid, i32 tid, i32 newest_known_task = 0);

  // For a thread that has just been seen on `cpu`. The other arguments are as in ptracing::Request.
  void ask_to_catch(i32 pid, i32 tid, u32 cpu, ptracing::Moment moment, i32 newest_known_task);

  // Waits for up to `patience` nanoseconds. A thread that has stopped is to be released.
  std::optional<ptracing::Answer> take_answer(u64 patience);
  void release(i32 tid);

  // Lets go of the threads that have stopped, and of those that are still to.
  void hold_no_more() { send({.kind = ptracing::Request::hold_no_more}); }

 private:
  ThreadStopper() = default;
  Result<UniqueFd> open_channel();
  void untie_helper();
  void send(const ptracing::Request& request);

  i32 helper_ = -1;
  UniqueFd channel_;
  bool has_lost_helper_ = false;
  std::optional<u32> helper_cpu_;  // While it is tied to one.
};

}  // namespace rootward
