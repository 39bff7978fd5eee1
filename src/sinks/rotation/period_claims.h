// Tells which of a folder's periods belong to a recorder that is still running.
//
// For each of its periods, a recorder locks one byte of the folder: the one whose offset is spelt by the
// digits of the period's stamp. That needs no file, and the kernel drops the locks however the recorder ends.
#pragma once

#include <deque>

#include "os/file.h"

namespace rootward {

class PeriodClaims {
 public:
  // The first call must come before any call of is_claimed_by_another(), which may be on another thread.
  void claim(const std::string& folder, std::string_view stamp);

  bool is_claimed_by_another(std::string_view stamp) const;

 private:
  UniqueFd folder_;
  std::deque<i64> claimed_;
};

}  // namespace rootward
