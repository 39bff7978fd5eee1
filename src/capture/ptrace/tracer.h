// The process that stops threads for us, and what we say to each other.
//
// It traces a thread only from a request until the release. All the rest of the time the program can be
// debugged, gain privileges and take signals as ever. It is a process of its own so that it can put a thread
// right and let it go when we are stopped or killed.
#pragma once

#include "capture/ptrace/tracee.h"
#include "os/child.h"

namespace rootward::ptracing {

// After so many nanoseconds a thread runs on, released or not.
constexpr u64 kLongestHold = 250'000'000;

enum class Moment : u8 {
  any,      // Whatever the thread is doing.
  running,  // Only if it is on a CPU.
  exact,    // And only if nothing that it does has chosen the moment.
};

struct Request {
  enum Kind : u8 { stop, release, hold_no_more };

  Kind kind = stop;
  Moment moment = Moment::any;
  i32 pid = 0;
  i32 tid = 0;
  i32 newest_known_task = 0;  // We know of no inspector up to this id. 0 if none is to be looked for.
};

// Each request to stop gets one.
struct Answer {
  enum Outcome : u8 {
    stopped,
    missed,       // It has gone or got away, or was about something that must not wait.
    not_running,  // It was waiting for a CPU.
    refused,      // Another program traces it, or we may not.
  };

  Outcome outcome = missed;
  i32 pid = 0;
  i32 tid = 0;
  u64 stopped_at = 0;
  ThreadRegisters registers{};
  bool is_in_call = false;  // It is leaving a system call.
};

// Serves `channel` until its other end is closed and every thread has been put right.
[[noreturn]] void run_tracer(int channel, std::optional<FosteredCommand> command);

}  // namespace rootward::ptracing
