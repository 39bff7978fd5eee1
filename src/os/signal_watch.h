// Turns the signals that would end us, and the end of a child, into a readable descriptor.
#pragma once

#include <csignal>

#include "os/file.h"

namespace rootward {

class SignalWatch {
 public:
  struct Request {
    int number = 0;
    bool from_terminal = false;  // Then the launched command got it too.
  };

  SignalWatch();
  SignalWatch(const SignalWatch&) = delete;
  ~SignalWatch();

  int descriptor() const { return fd_.get(); }

  // For a child before its exec: signals are again as we inherited them.
  void undo() const;

  // The next request to stop, if one has come.
  std::optional<Request> take();

 private:
  sigset_t old_mask_{};
  sigset_t were_ignored_{};
  UniqueFd fd_;
};

}  // namespace rootward
