// Naming is slow and walking must keep up, so a new frame gets its id at once
// and its name later.
#pragma once

#include <variant>

#include "runtimes/list.h"
#include "symbols/symbolizer.h"

namespace rootward {

struct BinaryFrame {
  std::shared_ptr<Binary> binary;
  CodeAddress code;
  u64 address_bias = 0;  // As in Module.
};

struct KernelFrame {
  u64 address = 0;
  bool is_return = false;
};

using PendingFrame = std::variant<BinaryFrame, KernelFrame, FrameDescription>;

class FrameNamer {
 public:
  explicit FrameNamer(const SymbolOptions& options, RuntimeList runtimes = built_in_runtimes())
      : symbolizer_(options, function_table_finder(std::move(runtimes))) {}

  FrameDescription describe(const PendingFrame& frame);

  // Adds one frame to `frames` for each of `pending`, in order.
  void name(const std::vector<PendingFrame>& pending, FrameTable& frames);

  Symbolizer& symbolizer() { return symbolizer_; }

 private:
  Symbolizer symbolizer_;
};

}  // namespace rootward
