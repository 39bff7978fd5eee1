// Turns the signals that would end us, and the end of a child, into a readable descriptor.
#pragma once

#include <csignal>

#include "os/file.h"

namespace rootward {

class SignalWatch {
 public:
  struct Signal {
    // Whether it asks a program to end. SIGUSR1 and SIGUSR2 only concern a launched command.
    bool asks_to_end() const { return number != SIGUSR1 && number != SIGUSR2; }

    int number = 0;
    i32 sender = 0;  // 0 for the kernel, and so for a terminal's keys.
  };

  SignalWatch();
  SignalWatch(const SignalWatch&) = delete;
  ~SignalWatch();

  int descriptor() const { return fd_.get(); }

  // Restores the signal settings that we inherited. A child calls it before its exec.
  void undo() const;

  // The next signal that someone has sent us, if one has come.
  std::optional<Signal> take();

 private:
  sigset_t old_mask_{};
  sigset_t were_ignored_{};
  UniqueFd fd_;
};

}  // namespace rootward
