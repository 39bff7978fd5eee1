// What an x86-64 instruction does to the flow of control.
#pragma once

#include "unwind/x86_64_instruction.h"

namespace rootward::calls {

enum class Flow : u8 {
  none,
  call,
  jump,
  conditional,
  indirect_call,
  indirect_jump,
  ret,
  system_call,  // Or a software interrupt.
  undecodable,
};

Flow flow_of(const x86_64::Instruction& instruction);

// Of a call, a jump or a conditional jump at `address`.
inline u64 direct_target(const x86_64::Instruction& instruction, u64 address) {
  return address + instruction.length + instruction.operands[0].imm.value.u;
}

// "f" for "f.cold" and "f.cold.1", which hold the parts of f that rarely run. Else empty.
std::string_view owner_of_cold_part(std::string_view symbol);

}  // namespace rootward::calls
