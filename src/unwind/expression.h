// The DWARF expressions that call frame tables use.
#pragma once

#include "unwind/frame_rule.h"

namespace rootward {

// `initial` starts on the expression's stack: the CFA, for a register's rule.
Unwound evaluate_expression(Bytes expression, std::optional<u64> initial, const Registers& registers,
                            const Memory& memory, u64& value);

}  // namespace rootward
