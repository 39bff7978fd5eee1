// Undoes what a stop does to a system call.
//
// To the kernel a stop is a pending signal. Most calls that it breaks off are restarted unseen. Some fail
// with EINTR instead, and one that has moved a part of its data returns that part.
#pragma once

#include <sys/uio.h>

#include <deque>

#include "capture/ptrace/tracee.h"

namespace rootward::ptracing {

// The rest of a call, which the thread makes under our eyes so that we can add up the results.
class UnfinishedCall {
 public:
  // Restarts the call where that is enough, and gives its rest where it is not.
  static std::optional<UnfinishedCall> repair(i32 tid, const ThreadRegisters& registers,
                                              const SystemCall& call);

  // As the thread was stopped.
  const ThreadRegisters& registers() const { return registers_; }

  // Sets the thread up to make the next part.
  bool prepare_part();

  // Takes the result of a part. False if the call is over.
  bool add(i64 result);

  // Sets the thread up to return from the call with all that it has done.
  void finish() const;

 private:
  // Where the arguments of a call say what is to be moved.
  enum class Form : u8 {
    buffer,   // An address and a size.
    vector,   // A list of those.
    message,  // A msghdr with such a list.
    count,    // A size alone.
    events,   // The least and the most events, and their address.
    whole,    // Nothing: the call is made again as it was.
  };

  UnfinishedCall(i32 tid, const ThreadRegisters& registers, const SystemCall& call, Form form)
      : tid_(tid), registers_(registers), call_(call), form_(form) {}

  static std::optional<Form> form_of(const SystemCall& call);
  bool find_rest();
  void take_off(u64 amount);

  i32 tid_;
  ThreadRegisters registers_;
  SystemCall call_;  // With the result so far.
  Form form_;
  std::deque<iovec> rest_;
  u32 fruitless_parts_ = 0;
};

}  // namespace rootward::ptracing
