// Go's own table of functions, lines, inlined calls and frame sizes, which
// survives stripping because the runtime needs it. Go 1.18 and later.
#pragma once

#include <optional>

#include "model/frame_table.h"

namespace rootward::go {

struct Function {
  u64 entry = 0;  // As linked, like every address here.
  u64 end = 0;
  std::string_view name;
  bool is_assembly = false;
  bool is_outermost = false;
  bool writes_sp = false;  // Assembly that moves the stack pointer in ways that the table does not describe.
  Bytes record;            // To the end of the table.
};

// A view of untrusted bytes, which must outlive it.
class Pclntab {
 public:
  // Whether `table` starts with a header of a format that parse() knows.
  static bool has_header(Bytes table);

  // The table counts its addresses from `text`, and its inline trees from the
  // start of `function_data`, without which inlined calls are not expanded.
  static std::optional<Pclntab> parse(Bytes table, u64 text, Bytes function_data);

  u32 function_count() const { return count_; }
  std::optional<Function> function(u32 index) const;

  // Nothing for code that the Go toolchain did not generate.
  std::optional<Function> function_at(u64 address) const;

  // The distance from the stack pointer to the return address's slot.
  std::optional<u32> frame_size(const Function& function, u64 address) const;

  // The real function first, then those inlined into it. Empty if function_at() finds none.
  std::vector<FrameDescription::Line> lines_at(u64 address, bool inline_frames) const;

 private:
  struct InlinedCall {
    std::string_view name;
    u64 call_site = 0;
  };

  u64 entry_of(u32 index) const;
  std::optional<i32> value_at(const Function& function, u32 table, u64 address) const;
  std::optional<i32> inline_index(const Function& function, u64 address) const;
  std::optional<InlinedCall> inlined_call(const Function& function, i32 index) const;
  FrameDescription::Line line_at(const Function& function, std::string_view name, u64 address) const;

  Bytes names_;
  Bytes units_;
  Bytes files_;
  Bytes values_;
  Bytes functions_;
  Bytes function_data_;
  u64 text_ = 0;
  u32 count_ = 0;
  u32 record_size_ = 0;
  u8 quantum_ = 1;
  bool is_1_18_ = false;
};

}  // namespace rootward::go
