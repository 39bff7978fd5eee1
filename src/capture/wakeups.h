// What the draining thread sleeps on: signals, and the descriptors of the sources that want to wake it.
#pragma once

#include <poll.h>

#include "capture/source.h"

namespace rootward {

class Wakeups {
 public:
  explicit Wakeups(int signals) : watched_{{signals, POLLIN, 0}}, owners_{{nullptr, signals}} {}

  void add(const Source& source) {
    for (const int descriptor : source.wakeup_descriptors()) {
      watched_.push_back({descriptor, POLLIN, 0});
      owners_.push_back({&source, descriptor});
    }
  }

  void wait(u64 nanoseconds) {
    for (std::size_t index = 1; index < watched_.size(); ++index) {
      Owner& owner = owners_[index];
      if ((watched_[index].revents & POLLHUP) != 0) owner.descriptor = -1;
      watched_[index].fd = owner.source->wants_wakeups() ? owner.descriptor : -1;
    }
    ::poll(watched_.data(), watched_.size(), static_cast<int>((nanoseconds + 999'999) / 1'000'000));
  }

  // These tell what ended the last wait().
  bool has_signal() const { return watched_.front().revents != 0; }
  bool came_from_other_than(const Source& source) const {
    for (std::size_t index = 0; index < watched_.size(); ++index)
      if (watched_[index].revents != 0 && owners_[index].source != &source) return true;
    return false;
  }

 private:
  struct Owner {
    const Source* source;
    int descriptor;  // -1 once it has hung up.
  };

  std::vector<pollfd> watched_;
  std::vector<Owner> owners_;
};

}  // namespace rootward
