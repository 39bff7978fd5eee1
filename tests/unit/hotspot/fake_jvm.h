// A process whose memory a test lays out.
#pragma once

#include <map>

#include "runtimes/hotspot/target.h"

namespace rootward::hotspot {

class FakeJvm final : public Host {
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

  std::size_t read_live(u64 address, std::span<u8> into) override {
    const auto next = regions_.upper_bound(address);
    if (next == regions_.begin()) return 0;
    const auto& [start, region] = *std::prev(next);
    if (address - start >= region.size()) return 0;
    return region.copy(reinterpret_cast<char*>(into.data()), into.size(), address - start);
  }

  FrameId add_frame(FrameDescription description) override {
    frames.push_back(std::move(description));
    return static_cast<FrameId>(frames.size() - 1);
  }

  i32 pid() const override { return 1; }
  bool is_live() const override { return true; }
  bool is_code(u64 /*address*/) override { return false; }
  FrameId native_frame(u64 /*address*/, bool /*is_return*/) override { return 0; }
  bool set_plan(PlanKind /*kind*/, const CapturePlan& /*plan*/) override { return false; }
  void forget_claims() override {}
  void note(std::string /*text*/) override {}

  std::vector<FrameDescription> frames;

 private:
  std::map<u64, std::string> regions_;
};

}  // namespace rootward::hotspot
