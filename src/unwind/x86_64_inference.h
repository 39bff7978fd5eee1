// Derives a rule for x86-64 code without tables, such as hand-written assembly
// and the C runtime's helpers, by following it forward to a return.
//
// Trusting the frame pointer in such code would be wrong whenever the function
// has not set it: the walk would skip callers and still reach the root.
#pragma once

#include "unwind/processor.h"

namespace rootward::x86_64 {

// `after_call`: `address` is a return address.
std::optional<Rule> infer_rule(CodeView& code, u64 address, bool after_call);

// For code that never returns: follows it from its function's start instead.
std::optional<Rule> infer_rule_from_start(CodeView& code, u64 function_start, u64 address);

// Whether the code at `address`, whose row is `row`, is libgcc's last stretch before an exception
// handler. It overwrites its own saved registers and return address with the handler's.
bool is_entering_handler(CodeView& code, u64 address, const FrameRule& row);

}  // namespace rootward::x86_64
