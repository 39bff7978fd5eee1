// What walking CPython needs to know about x86-64.
#pragma once

#include "runtimes/cpython/plan.h"
#include "runtimes/runtime.h"

namespace rootward::cpython {

// Fills in where the C library that `elf` uses keeps the values of a thread's pthread keys.
void locate_thread_keys(const ElfFile& elf, cpython_plan& plan);

// The targets of the conditional jumps that leave `code`, a function at
// `address`. They lie in the parts that the compiler split off as cold.
std::vector<u64> jumps_out_of(Bytes code, u64 address);

// Whether a function that saves every register is a few instructions from returning.
bool in_epilogue(const ElfFile& elf, u64 address);

// A perf trampoline is a few instructions in anonymous memory that call the
// evaluation loop, one copy for each code object, with no unwind tables.
// If the instruction at `address` is in one, how many bytes it has pushed by then.
std::optional<u64> trampoline_depth(Host& host, u64 address);

// What it has pushed when it makes its call.
constexpr u64 kTrampolineFrame = 8;

// The cursor at a trampoline's caller, or nothing if the stack was not copied that far.
std::optional<Cursor> pop_trampoline(Cursor cursor, const Memory& memory, u64 depth);

}  // namespace rootward::cpython
