// OCaml on aarch64, where x26 points to the newest exception handler.
#include "isa/aarch64/decoder.h"
#include "runtimes/ocaml/processor.h"

namespace rootward::ocaml {
namespace {

// A raise is `mov sp, x26`, then `ldp x26, xN, [sp], #16`, and a jump to xN.
std::optional<Raise> aarch64_raise_at(const ElfFile& elf, u64 linked) {
  constexpr u8 kHandlers = 26;
  for (const u8 bytes : {16, 0}) {
    const u64 pop_at = bytes != 0 ? linked : linked - aarch64::kInstructionSize;
    const Instruction cut = aarch64::decode(elf.bytes_at(pop_at - aarch64::kInstructionSize));
    if (cut.kind != Instruction::add || cut.first != aarch64::sp || cut.base != kHandlers) continue;
    const Instruction pop = aarch64::decode(elf.bytes_at(pop_at));
    if (pop.kind == Instruction::load && pop.first == kHandlers && pop.is_pair)
      return Raise{bytes, pop.second};
  }
  return std::nullopt;
}

// The tables hold until the stack pointer moves. If the function has called C, it has.
std::optional<StackEnd> aarch64_leave_switch(const Switch& place, Cursor& cursor, const Memory& memory) {
  return cursor.exact ? place.host.step_native(cursor, memory) : StackEnd::runtime;
}

}  // namespace

const Processor kAarch64Processor{aarch64::decode, aarch64::x28, aarch64::kInstructionSize, aarch64_raise_at,
                                  aarch64_leave_switch};

}  // namespace rootward::ocaml
