// The code that a JIT compiler announced, in order, and which of it held when.
#pragma once

#include <optional>

#include "base/hash_map.h"
#include "model/string_table.h"

namespace rootward::jit {

struct CodeLine {
  u64 offset = 0;  // From the start of the code.
  StringId file = 0;
  u32 line = 0;
};

struct Code {
  static constexpr u64 kUnknownTime = ~u64{0};

  u64 start = 0;
  u64 size = 0;
  u64 time = 0;  // From when it holds.
  StringId name = 0;
  u32 first_line = 0;
  u32 line_count = 0;
};

// Later code replaces what it overlaps. The log stands at a moment, which only moves forward.
class CodeLog {
 public:
  // Code of an absurd size is ignored.
  void add(const Code& code);
  std::size_t size() const { return codes_.size(); }
  Code& operator[](std::size_t index) { return codes_[index]; }

  void advance_to(u64 time);

  // The index of the code that holds `address` now. If only later code does,
  // then that was running, so the moment was later than we knew. This is all
  // that tells the time in a log without timestamps.
  std::optional<u32> find(u64 address);

  // Changes whenever find() may answer otherwise.
  u64 version() const { return codes_.size() + passed_ + (is_abandoned_ ? 1 : 0); }

  // From now on find() finds nothing: code that was not read may have replaced any of this.
  void abandon() { is_abandoned_ = true; }
  bool is_abandoned() const { return is_abandoned_; }

  // About how many bytes it takes.
  u64 memory();

  // Whether `address` also lies in code of another name than `found`'s, among the codes from `first` on.
  bool has_rival(u64 address, u32 found, u32 first) const;

  const CodeLine* line_at(const Code& code, u64 address) const;

  StringTable strings;
  std::vector<CodeLine> lines;  // Each code's are sorted.

 private:
  struct Link {
    u32 code = 0;
    u32 older = 0;  // Links count from 1.
  };

  std::vector<Code> codes_;
  u32 passed_ = 0;  // How many codes had been announced by the present moment.
  bool is_abandoned_ = false;
  u32 strings_counted_ = 0;
  u64 string_bytes_ = 0;

  // For each block of addresses, a list of the codes that touch it, newest first.
  HashMap<u64, u32> newest_;
  std::vector<Link> links_;
};

}  // namespace rootward::jit
