// OCaml on aarch64, where x26 points to the newest exception handler.
#include "isa/aarch64/decoder.h"
#include "runtimes/ocaml/processor.h"

namespace rootward::ocaml {
namespace {

// A raise is `mov sp, x26`, then `ldp x26, xN, [sp], #16`, and a jump to xN.
std::optional<Detour> aarch64_raise_at(const ElfFile& elf, u64 linked) {
  constexpr u8 kHandlers = 26;
  for (const u8 bytes : {16, 0}) {
    const u64 pop_at = bytes != 0 ? linked : linked - aarch64::kInstructionSize;
    const Instruction cut = aarch64::decode(elf.bytes_at(pop_at - aarch64::kInstructionSize));
    if (cut.kind != Instruction::add || cut.first != aarch64::sp || cut.base != kHandlers) continue;
    const Instruction pop = aarch64::decode(elf.bytes_at(pop_at));
    if (pop.kind == Instruction::load && pop.first == kHandlers && pop.is_pair)
      return Detour{Detour::raise, bytes, pop.second};
  }
  return std::nullopt;
}

// The way leads back to the first of these instructions, at which nothing has been pushed yet.
std::optional<Detour> aarch64_c_call_at(const ElfFile& elf, u64 linked) {
  constexpr u32 kAny = 0;
  static constexpr u32 kCall[] = {
      0xf81f0ffd,  // str x29, [sp, #-16]!
      0x910003fd,  // mov x29, sp
      kAny,        // ldr x16, [x28, #c_stack]
      0x9100021f,  // mov sp, x16
      kAny,        // bl
      0x910003bf,  // mov sp, x29
      0xf84107fd,  // ldr x29, [sp], #16
  };
  for (u64 done = 1; done < std::size(kCall); ++done) {
    const u64 start = linked - done * aarch64::kInstructionSize;
    const Bytes code = elf.bytes_at(start);
    const auto matches = [&](const u32& wanted) {
      return wanted == kAny || load<u32>(&code[(&wanted - kCall) * sizeof wanted]) == wanted;
    };
    if (code.size() >= sizeof kCall && std::ranges::all_of(kCall, matches))
      return Detour{Detour::c_call, 16, static_cast<u8>(done == 1 ? aarch64::sp : aarch64::fp), start};
  }
  return std::nullopt;
}

// The collector's stub is a call and a jump.
std::optional<Detour> aarch64_detour_at(const Program& program, u64 linked) {
  const ElfFile& elf = program.glue.elf();
  for (const u64 call_at : {linked, linked - aarch64::kInstructionSize}) {
    const Instruction call = aarch64::decode(elf.bytes_at(call_at));
    if (call.flow != Flow::call || program.glue.at(call.target(call_at)) != Glue::collects) continue;
    const u64 jump_at = call_at + aarch64::kInstructionSize;
    const Instruction jump = aarch64::decode(elf.bytes_at(jump_at));
    if (jump.flow == Flow::jump) return Detour{.target = jump.target(jump_at)};
  }
  if (const std::optional<Detour> call = aarch64_c_call_at(elf, linked)) return call;
  return aarch64_raise_at(elf, linked);
}

// The tables hold until the stack pointer moves. If the function has called C, it has.
std::optional<StackEnd> aarch64_leave_switch(const Program& program, const Registers& /*sampled*/,
                                             Cursor& cursor, const Memory& memory) {
  return cursor.exact ? program.host.step_native(cursor, memory) : StackEnd::runtime;
}

}  // namespace

const Processor kAarch64Processor{aarch64::decode, aarch64::x28, aarch64_detour_at, aarch64_leave_switch};

}  // namespace rootward::ocaml
