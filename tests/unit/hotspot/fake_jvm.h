// A process whose memory a test lays out.
#pragma once

#include <map>

#include "hotspot/bare_host.h"

namespace rootward::hotspot {

class FakeJvm final : public BareHost {
 public:
  void map(u64 address, std::string bytes) { regions_[address] = std::move(bytes); }
  void exit() { regions_.clear(); }

  // Into a region that is mapped.
  void put_bytes(u64 address, std::string_view bytes) {
    auto& [start, region] = *std::prev(regions_.upper_bound(address));
    region.replace(address - start, bytes.size(), bytes);
  }

  template <class T>
  void put(u64 address, T value) {
    put_bytes(address, {reinterpret_cast<const char*>(&value), sizeof value});
  }

  std::size_t read(u64 address, std::span<u8> into) override {
    ++reads;
    const auto next = regions_.upper_bound(address);
    if (next == regions_.begin()) return 0;
    const auto& [start, region] = *std::prev(next);
    if (address - start >= region.size()) return 0;
    return region.copy(reinterpret_cast<char*>(into.data()), into.size(), address - start);
  }

  u64 reads = 0;

 private:
  std::map<u64, std::string> regions_;
};

}  // namespace rootward::hotspot
