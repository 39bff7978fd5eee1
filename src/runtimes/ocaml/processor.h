// What differs between processors in OCaml's code.
#pragma once

#include "isa/instruction.h"
#include "runtimes/ocaml/glue.h"
#include "runtimes/runtime.h"

namespace rootward::ocaml {

// The last instructions of a raise, which run after the stack has been cut back to the handler's frame.
struct Raise {
  u8 bytes_to_pop = 0;  // Until the stack pointer is the handler's. The handler's address is the last word.
  u8 handler_register = 0;  // It has that address once nothing is left to pop.
};

// A walk's place in a function of the kind Glue::switches.
struct Switch {
  const GlueCode& glue;
  u64 bias;
  Host& host;
  const Registers& sampled;
};

struct Processor {
  Instruction (*decode)(Bytes code);
  unsigned state_register;
  unsigned call_size;  // Of a direct call.

  std::optional<Raise> (*raise_at)(const ElfFile& elf, u64 linked);

  // Moves the cursor to the caller, or gives how the walk ends.
  std::optional<StackEnd> (*leave_switch)(const Switch& place, Cursor& cursor, const Memory& memory);
};

extern const Processor kX64Processor;
extern const Processor kAarch64Processor;

inline const Processor& processor_of(Arch arch) {
  return arch == Arch::aarch64 ? kAarch64Processor : kX64Processor;
}

}  // namespace rootward::ocaml
