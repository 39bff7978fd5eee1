// Derives a rule for aarch64 code from its instructions: for code without tables, such as the vDSO, and
// where tables are right only at calls, as those of clang before version 15 are.
#pragma once

#include "unwind/processor.h"

namespace rootward::aarch64 {

// Follows the code forward to a return. `after_call`: `address` is a return address.
std::optional<Rule> infer_rule(CodeView& code, u64 address, bool after_call);

// For code that never returns: follows it from its function's start instead.
std::optional<Rule> infer_rule_from_start(CodeView& code, u64 function_start, u64 address);

// For a linker's or a loader's stub, which runs without branches to a jump through x16 or x17.
std::optional<Rule> infer_rule_in_stub(CodeView& code, u64 address, bool after_call);

// `rule` is the tables' for the interrupted instruction at `address`. It comes back unchanged unless the
// instructions around show that the tables have not kept up with a prologue or an epilogue.
Rule mend_table_rule(CodeView& code, u64 function_start, u64 address, const Rule& rule);

}  // namespace rootward::aarch64
