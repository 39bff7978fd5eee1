// The distinct functions of one profile.
#pragma once

#include "model/frame_table.h"

namespace rootward {

// The strings are the frame table's.
struct FunctionIdentity {
  std::string_view name;
  std::string_view module{};  // Empty where it is no part of the identity.
  std::string_view file{};
  std::string_view variant{};
};

// A function is its name, module, file and variant. A frame table may still list one several times:
// for each build id and kind, and without a file where an address had no line.
class FunctionList {
 public:
  explicit FunctionList(const FrameTable& frames);

  const FrameTable& frames() const { return frames_; }
  const std::vector<FunctionIdentity>& functions() const { return functions_; }
  u32 index_of(FunctionId function) const { return indexes_[function]; }

 private:
  const FrameTable& frames_;
  std::vector<FunctionIdentity> functions_;
  std::vector<u32> indexes_;
};

}  // namespace rootward
