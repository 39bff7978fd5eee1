// Reading the running JVM, whose memory is untrusted and newer than the sample.
// A value that is the same in two reads is taken to hold for every sample between them.
#pragma once

#include "os/clock.h"
#include "runtimes/work_budget.h"

namespace rootward::hotspot {

// A field of a structure that was read whole; 0 if it lies outside.
template <class T>
T field(std::string_view structure, u64 offset) {
  if (offset > structure.size() || structure.size() - offset < sizeof(T)) return 0;
  return load<T>(structure.data() + offset);
}

class Target {
 public:
  // Reads fail once the budget is spent.
  explicit Target(Host& host, WorkBudget* budget = nullptr) : host_(&host), budget_(budget) {}

  bool work(u64 units) const { return budget_ == nullptr || budget_->work(units); }
  bool keep(u64 bytes) const { return budget_ == nullptr || budget_->keep(kBytesPerEntry + bytes); }

  // 0 if it cannot be read.
  template <class T = u64>
  T value(u64 address) const {
    std::array<u8, sizeof(T)> bytes{};
    return work(1) && host_->memory().read(address, bytes) == sizeof(T) ? load<T>(bytes.data()) : 0;
  }

  // As many of the bytes as can be read.
  std::string up_to(u64 address, u64 size) const {
    std::string bytes(size <= kLargestRead && work(1 + size / kBytesPerWork) ? size : 0, '\0');
    if (!bytes.empty())
      bytes.resize(host_->memory().read(address, {reinterpret_cast<u8*>(bytes.data()), bytes.size()}));
    return bytes;
  }

  // All of the bytes, or none.
  std::string exactly(u64 address, u64 size) const {
    std::string bytes = up_to(address, size);
    if (bytes.size() != size) bytes.clear();
    return bytes;
  }

  std::string c_string(u64 address) const {
    const std::string bytes = up_to(address, 128);
    return bytes.substr(0, bytes.find('\0'));
  }

 private:
  static constexpr u64 kLargestRead = 8 << 20;
  static constexpr u64 kBytesPerWork = 1024;
  static constexpr u64 kBytesPerEntry = 256;

  Host* host_;
  WorkBudget* budget_;
};

}  // namespace rootward::hotspot
