// The end of a throw on aarch64, where libgcc's tables no longer tell the truth.
#pragma once

#include "unwind/processor.h"

namespace rootward::aarch64 {

// Whether it is libgcc's last stretch before an exception handler, where it has overwritten its own saved
// registers and return address with the handler's. Only a call of a debugger's hook comes after that.
bool is_entering_handler(CodeView& code, u64 address, const FrameRule& row);

// There the return address still stands in the context that the function at `start` made of itself.
// If that can be found, `row` is changed to use it, and to give up the other registers.
void mend_row_of_throw(CodeView& code, u64 start, u64 address, FrameRule& row);

}  // namespace rootward::aarch64
