// Reading a code object's name, file and lines from untrusted memory.
#pragma once

#include <functional>
#include <optional>

#include "base/bytes.h"
#include "runtimes/cpython/plan.h"

namespace rootward::cpython {

struct Code {
  std::string name;
  std::string file;
  i32 first_line = 0;
  std::string line_table;  // Empty if it could not be read.
};

// Fills all of `into` from `address`, or says that it cannot.
using ReadMemory = std::function<bool(u64 address, std::span<u8> into)>;

// The stamp of the object that is at `address` now.
std::optional<u32> read_stamp(const cpython_plan& plan, const ReadMemory& read, u64 address);

// Nothing if its name or file cannot be read.
std::optional<Code> read_code(const cpython_plan& plan, const ReadMemory& read, u64 address);

// The line of the instruction at byte `offset`, or 0 if the table does not cover it.
u32 line_of(Bytes line_table, i32 first_line, i32 offset);

}  // namespace rootward::cpython
