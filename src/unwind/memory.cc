#include "unwind/memory.h"

#include <algorithm>

namespace rootward {

bool Memory::select(u64 address, std::size_t size) const {
  for (std::size_t tried = 0; tried < segments_.size(); ++tried) {
    const Segment& segment = segments_[index_];
    const u64 offset = address - segment.address;
    if (offset < segment.bytes.size() && segment.bytes.size() - offset >= size) {
      current_ = segment;
      return true;
    }
    if (++index_ == segments_.size()) index_ = 0;
  }
  return false;
}

bool Memory::copy(u64 address, std::span<u8> into) const {
  for (std::size_t found = 0; found < into.size();) {
    const std::size_t more = bytes_at(address + found).size();
    if (more == 0) return false;
    found += more;
  }
  for (std::size_t done = 0; done < into.size();) {
    const Bytes bytes = bytes_at(address + done);
    const std::size_t size = std::min(bytes.size(), into.size() - done);
    std::memcpy(into.data() + done, bytes.data(), size);
    done += size;
  }
  return true;
}

}  // namespace rootward
