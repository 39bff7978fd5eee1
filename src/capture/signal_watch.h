// Turns the signals that would end us, and the end of a child, into a readable descriptor.
#pragma once

#include <csignal>

#include "base/file.h"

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
  const sigset_t& old_mask() const { return old_mask_; }

  // The next request to stop, if one has come.
  std::optional<Request> take();

 private:
  sigset_t old_mask_{};
  UniqueFd fd_;
};

}  // namespace rootward
