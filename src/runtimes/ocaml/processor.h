// What differs between processors in OCaml's code.
#pragma once

#include "isa/instruction.h"
#include "runtimes/ocaml/glue.h"
#include "runtimes/runtime.h"

namespace rootward::ocaml {

// OCaml's code in one process.
struct Program {
  const GlueCode& glue;
  u64 bias;
  Host& host;
};

// The way from an instruction at which the compiler's unwind table is wrong to one at which it is right.
struct Detour {
  enum Kind : u8 {
    // A function calls the collector, or grows its stack, from a stub behind its end, which then jumps back.
    // The table there knows nothing of what the function had pushed.
    stub,
    // A raise has cut the stack back, so the frames between it and its handler are gone already.
    raise,
    // The function has given up its frame, and is about to return or to make a tail call.
    exit,
    // Around a direct call of C, the function keeps its stack pointer in the frame pointer. It has pushed
    // that register first, which the table does not know.
    c_call,
  };

  Kind kind = stub;
  u8 bytes_to_pop = 0;  // Of a raise or an exit, the last word is the address at which the program goes on.
  u8 in_register = 0;   // That address, if nothing is left to pop. Of a call of C, the fiber's stack pointer.
  u64 target = 0;       // Of a stub or a call of C, as linked.
};

struct Processor {
  Instruction (*decode)(Bytes code);
  unsigned state_register;

  std::optional<Detour> (*detour_at)(const Program& program, u64 linked);

  // Moves the cursor to the caller of a function of the kind Glue::switches, or gives how the walk ends.
  std::optional<StackEnd> (*leave_switch)(const Program& program, const Registers& sampled, Cursor& cursor,
                                          const Memory& memory);
};

extern const Processor kX64Processor;
extern const Processor kAarch64Processor;

inline const Processor& processor_of(Arch arch) {
  return arch == Arch::aarch64 ? kAarch64Processor : kX64Processor;
}

}  // namespace rootward::ocaml
