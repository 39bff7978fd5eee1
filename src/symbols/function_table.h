// A table of functions that a binary carries in some language's own format.
#pragma once

#include <functional>

#include "binary/binary.h"

namespace rootward {

// It is asked before the binary's symbols and DWARF.
class FunctionTable {
 public:
  virtual ~FunctionTable() = default;

  // If the table covers `address`, as linked: fills in the frame's kind and lines, and gives the
  // function's start.
  virtual std::optional<u64> describe(u64 address, bool inline_frames, FrameDescription& frame) const = 0;
};

// Gives null if the file has no such table. The file outlives the result.
using FindFunctionTable = std::function<std::unique_ptr<FunctionTable>(const ElfFile& elf)>;

}  // namespace rootward
