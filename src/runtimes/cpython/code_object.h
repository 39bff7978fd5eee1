// Reading a code object's name, file and lines from untrusted memory.
#pragma once

#include <functional>
#include <optional>
#include <vector>

#include "base/bytes.h"
#include "runtimes/cpython/plan.h"

namespace rootward::cpython {

// A code object's table of lines, decoded once: a stack can ask about every instruction.
class LineTable {
 public:
  LineTable() = default;
  LineTable(Bytes encoded, i32 first_line, u32 minor);

  // The line of the instruction at byte `offset`, or 0 if the table does not cover it.
  u32 line_at(i32 offset) const;

  bool empty() const { return runs_.empty(); }
  std::size_t size_in_bytes() const { return runs_.capacity() * sizeof(Run); }

 private:
  struct Run {
    i32 end = 0;
    u32 line = 0;
  };

  void decode_pairs(Bytes encoded, i64 line, u32 minor);
  void decode_locations(Bytes encoded, i64 line);
  void add(i32 end, i64 line);

  std::vector<Run> runs_;
};

struct Code {
  std::string name;
  std::string file;
  LineTable lines;  // Empty if it could not be read.
  i32 first_line = 0;

  // As in Function: "(line 12)" for a lambda or a comprehension, which has no name of its own.
  std::string variant() const;
};

// Fills all of `into` from `address`, or says that it cannot.
using ReadMemory = std::function<bool(u64 address, std::span<u8> into)>;

// 0 if it cannot be read.
u64 word_at(const ReadMemory& read, u64 address);

// A str object in UTF-8, cut at some thousand characters.
std::optional<std::string> read_str(const cpython_plan& plan, const ReadMemory& read, u64 address);

// Nothing if its name or file cannot be read.
std::optional<Code> read_code(const cpython_plan& plan, const ReadMemory& read, u64 address);

}  // namespace rootward::cpython
