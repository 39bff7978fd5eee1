// A line on the terminal that says how far a long read or download has come.
#pragma once

#include <chrono>
#include <string>

#include "base/bytes.h"

namespace rootward {

// Shows nothing unless standard error is a terminal and the work takes a while.
class Progress {
 public:
  explicit Progress(std::string name, std::string activity = "reading");
  ~Progress();

  // In bytes; `total` is 0 if unknown.
  void update(u64 done, u64 total);

 private:
  std::string name_;
  std::string activity_;
  std::chrono::steady_clock::time_point next_;
  bool is_terminal_;
  bool is_shown_ = false;
};

}  // namespace rootward
