// A small process of its own that tidies up when we go, however we end, even by SIGKILL.
#pragma once

#include <functional>
#include <memory>

#include "os/file.h"

namespace rootward {

class Guardian {
 public:
  // The process keeps none of our descriptors, and exits with what `last_act` gives.
  // To be called before any thread is started.
  static Result<std::unique_ptr<Guardian>> start(const std::function<int()>& last_act);
  Guardian(const Guardian&) = delete;
  ~Guardian() { let_act(); }

  // Has it act now, and gives its status; 0 if it is gone already.
  int let_act();

  // Ends it without its act.
  void dismiss();

 private:
  Guardian() = default;

  int pid_ = -1;
  UniqueFd lifeline_;
};

}  // namespace rootward
