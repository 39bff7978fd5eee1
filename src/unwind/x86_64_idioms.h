// Short instruction sequences that tell what x86-64 code is, where no table does.
#pragma once

#include "unwind/frame_rule.h"

namespace rootward::x86_64 {

// In each of these, `code` runs from the address in question onwards.

// The sigreturn system call, to which a signal handler returns.
bool is_signal_trampoline(Bytes code);

// The kernel's signal frame, as seen from that trampoline.
FrameRule signal_frame_rule();

// glibc's __start_context, to which the function given to makecontext returns.
bool is_context_start(Bytes code);

// `code` is at an ELF file's entry. The length of its start-up code, or 0 if
// it is no start-up code: many libraries have an entry that means nothing.
std::size_t startup_code_length(Bytes code);

// `code` is at a function's start.
bool sets_frame_pointer(Bytes code);

// How many bytes the lazy-binding table `plt` has pushed at `offset`; nothing if it is of no known layout.
std::optional<i32> bytes_pushed_in_plt(Bytes plt, std::size_t offset);

// Whether `code` ends with a call instruction.
bool ends_with_call(Bytes code);

}  // namespace rootward::x86_64
