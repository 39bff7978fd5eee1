// Decodes x86-64 instructions, with Zydis.
#pragma once

#include <Zydis/DecoderTypes.h>

#include "isa/instruction.h"
#include "model/capture.h"

namespace rootward::x86_64 {

// All that Zydis says of an instruction: its prefixes, its opcode and every operand.
struct Details : ZydisDecodedInstruction {
  ZydisDecodedOperand operands[ZYDIS_MAX_OPERAND_COUNT];
};

// The instruction with which `code` starts. A jump through memory has `rip` as its base if the
// address is relative, and else none.
Instruction decode(Bytes code);
Instruction decode_with_details(Bytes code, Details& details);

bool ends_with_call(Bytes code);

}  // namespace rootward::x86_64
