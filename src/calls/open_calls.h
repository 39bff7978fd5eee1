// A growing stack whose top a hot loop can keep in a register.
#pragma once

#include <algorithm>
#include <vector>

namespace rootward::calls {

template <class Call>
class OpenCalls {
 public:
  OpenCalls() = default;
  OpenCalls(const OpenCalls& other) { *this = other; }

  OpenCalls& operator=(const OpenCalls& other) {
    if (this == &other) return *this;
    room_.assign(other.begin(), other.end());
    end_ = end_of_room();
    return *this;
  }

  bool empty() const { return end_ == room_.data(); }
  std::size_t size() const { return end_ - room_.data(); }
  Call& operator[](std::size_t index) { return room_[index]; }
  const Call& operator[](std::size_t index) const { return room_[index]; }
  Call& back() { return end_[-1]; }
  const Call& back() const { return end_[-1]; }
  const Call* begin() const { return room_.data(); }
  const Call* end() const { return end_; }
  Call* begin() { return room_.data(); }
  Call* end() { return end_; }

  // Makes room for no more than `most`, unless there are that many already.
  Call& push(std::size_t most) {
    if (const std::size_t used = size(); used == room_.size()) {
      room_.resize(std::max(used + 1, std::min(2 * used + 8, most)));
      end_ = begin() + used;
    }
    return *end_++ = {};
  }

  // `end` is at most end_of_room(). The calls before it have been filled in.
  void set_end(Call* end) { end_ = end; }
  Call* end_of_room() { return begin() + room_.size(); }

 private:
  std::vector<Call> room_;
  Call* end_ = nullptr;
};

}  // namespace rootward::calls
