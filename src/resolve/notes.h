// Adds notes to a profile from any of the walking threads.
#pragma once

#include <mutex>

#include "model/profile.h"

namespace rootward {

class Notes {
 public:
  explicit Notes(Profile& profile) : profile_(profile) {}

  void add(std::string text) {
    const std::lock_guard lock(mutex_);
    profile_.note(std::move(text));
  }

 private:
  std::mutex mutex_;
  Profile& profile_;
};

}  // namespace rootward
