// Reading the memory that a sample copied.
#pragma once

#include "model/capture.h"

namespace rootward {

class Memory {
 public:
  explicit Memory(std::span<const Segment> segments) : segments_(segments) {}

  // False if any of the bytes was not copied.
  template <class T>
  bool read(u64 address, T& value) const {
    u64 offset = address - current_.address;
    if (offset >= current_.bytes.size() || current_.bytes.size() - offset < sizeof(T)) [[unlikely]] {
      if (!select(address, sizeof(T))) return copy(address, {reinterpret_cast<u8*>(&value), sizeof(T)});
      offset = address - current_.address;
    }
    value = load<T>(current_.bytes.data() + offset);
    return true;
  }

  // The same for bytes that may lie in several segments. `into` stays as it is unless all are there.
  bool copy(u64 address, std::span<u8> into) const;

  // The copied bytes from `address` to the end of their segment; empty if there are none. Another segment may
  // go on from there.
  Bytes bytes_at(u64 address) const {
    return select(address, 1) ? current_.bytes.subspan(address - current_.address) : Bytes{};
  }

 private:
  bool select(u64 address, std::size_t size) const;

  std::span<const Segment> segments_;
  mutable Segment current_;  // A walk reads on in the segment that it read last, or in the next.
  mutable std::size_t index_ = 0;
};

}  // namespace rootward
