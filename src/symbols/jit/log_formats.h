// The two formats in which JIT compilers announce code: perf's map files, and jitdump.
#pragma once

#include "base/byte_reader.h"
#include "symbols/jit/code_log.h"

namespace rootward::jit {

// Adds the whole lines of `text`, "START SIZE NAME" in hex, as holding from
// `time`, and skips damaged ones. Returns how many bytes it used.
std::size_t parse_perf_map(std::string_view text, u64 time, CodeLog& log);

class JitdumpParser {
 public:
  // Adds the whole records of `bytes`, and returns how many bytes it used.
  // After damage it uses everything and adds nothing.
  std::size_t parse(Bytes bytes, CodeLog& log);

  bool is_damaged() const { return damaged_; }

 private:
  std::size_t parse_header(Bytes bytes);
  void parse_load(ByteReader record, u64 time, CodeLog& log);
  void parse_move(ByteReader record, u64 time, CodeLog& log);
  void parse_lines(ByteReader record, CodeLog& log);

  bool has_header_ = false;
  bool damaged_ = false;
  bool swapped_ = false;
  bool counts_cycles_ = false;  // Its timestamps are the processor's, not the samples'.
  HashMap<u64, u32> loaded_;    // From the compiler's number for a code to its index in the log.

  // A code's lines come just before it.
  u64 lines_start_ = 0;
  std::vector<CodeLine> lines_;
};

}  // namespace rootward::jit
