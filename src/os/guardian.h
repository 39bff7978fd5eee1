// A helper process that cleans up after this one exits, even if it is killed with SIGKILL.
#pragma once

#include <functional>
#include <memory>

#include "os/file.h"

namespace rootward {

class Guardian {
 public:
  // The helper keeps none of our descriptors. Its exit status is the result of `clean_up`.
  // To be called before any thread is started.
  static Result<std::unique_ptr<Guardian>> start(const std::function<int()>& clean_up);
  Guardian(const Guardian&) = delete;
  ~Guardian() { clean_up_now(); }

  // Makes the helper clean up now, and returns its exit status; 0 if it has already exited.
  int clean_up_now();

  // Ends the helper without cleaning up.
  void dismiss();

 private:
  Guardian() = default;

  int pid_ = -1;
  UniqueFd lifeline_;
};

}  // namespace rootward
