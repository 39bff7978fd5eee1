// What walking CPython needs to know about a processor.
#pragma once

#include "runtimes/cpython/plan.h"
#include "runtimes/runtime.h"

namespace rootward::cpython {

struct Processor {
  // Fills in where the C library keeps a thread's description, the values of its pthread keys, and its TLS.
  void (*locate_thread_keys)(bool is_musl, cpython_plan& plan);

  // The targets of the jumps by which `code`, a function at `address`, goes
  // on in the parts that the compiler split off as cold.
  std::vector<u64> (*jumps_out_of)(Bytes code, u64 address);

  // Whether a function that saves every register is a few instructions from returning.
  bool (*in_epilogue)(const ElfFile& elf, u64 address);

  // Where in `code` greenlet moves the stack and frame pointers by the same register, or npos.
  std::size_t (*find_stack_switch)(Bytes code);

  // The target of the direct call that returns to `address`, or 0.
  u64 (*call_before)(const ElfFile& elf, u64 address);

  // A perf trampoline is a few instructions in anonymous memory that call the
  // evaluation loop, one copy for each code object, with no unwind tables.
  // If `code` starts within one, how many bytes it has pushed by then.
  std::optional<u64> (*trampoline_depth)(Bytes code);

  // What it has pushed when it makes its call.
  u64 trampoline_frame;

  // The cursor at a trampoline's caller, or nothing if the stack was not copied that far.
  std::optional<Cursor> (*pop_trampoline)(Cursor cursor, const Memory& memory, u64 depth);
};

extern const Processor kX64;
extern const Processor kAarch64;

inline const Processor* processor_of(const ElfFile& elf) {
  return elf.arch() == Arch::x86_64 ? &kX64 : elf.arch() == Arch::aarch64 ? &kAarch64 : nullptr;
}

}  // namespace rootward::cpython
