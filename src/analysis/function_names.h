// What functions are called in every view: their names, qualified just enough to tell equal names apart.
#pragma once

#include "analysis/function_list.h"

namespace rootward {

struct NamedFunction : FunctionIdentity {
  // No other function has it: "main", "run (orders.py)", "scale(int) (shapes.cc)", "init (util.c, libz.so)".
  std::string_view unique_name{};
};

// The frame tables must outlive it, and not grow.
class FunctionNames {
 public:
  explicit FunctionNames(const FrameTable& frames);

  // A function that both profiles have gets one name.
  FunctionNames(const FrameTable& before, const FrameTable& after);

  // `frames` is one of the tables given.
  const NamedFunction& of(const FrameTable& frames, FunctionId function) const {
    return functions_[indexes_[&frames == first_ ? 0 : 1][function]];
  }

 private:
  void qualify_all();
  void qualify(std::span<const u32> namesakes);

  const FrameTable* first_;
  std::vector<NamedFunction> functions_;
  std::array<std::vector<u32>, 2> indexes_;
  std::size_t first_of_after_ = 0;  // The functions before it are only in the first of two profiles.
  StringTable unique_names_;
  u64 unique_name_bytes_ = 0;
};

}  // namespace rootward
