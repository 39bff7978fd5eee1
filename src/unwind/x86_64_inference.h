// Derives a rule for x86-64 code without tables, such as hand-written assembly
// and the C runtime's helpers, by following it forward to a return.
//
// Trusting the frame pointer in such code would be wrong whenever the function
// has not set it: the walk would skip callers and still reach the root.
#pragma once

#include "unwind/frame_rule.h"

namespace rootward::x86_64 {

class CodeView {
 public:
  virtual ~CodeView() = default;

  virtual Bytes bytes_at(u64 address) = 0;

  // The rule from the tables, if they cover `address`.
  virtual std::optional<Rule> table_rule(u64 address) = 0;
};

// `after_call`: `address` is a return address.
std::optional<Rule> infer_rule(CodeView& code, u64 address, bool after_call);

}  // namespace rootward::x86_64
