// One x86-64 instruction, decoded by Zydis.
#pragma once

#include <Zydis/Decoder.h>

#include "base/bytes.h"

namespace rootward::x86_64 {

struct Instruction : ZydisDecodedInstruction {
  bool decode(Bytes code) {
    ZydisDecoder decoder;
    ZydisDecoderInit(&decoder, ZYDIS_MACHINE_MODE_LONG_64, ZYDIS_STACK_WIDTH_64);
    return !code.empty() &&
           ZYAN_SUCCESS(ZydisDecoderDecodeFull(&decoder, code.data(), code.size(), this, operands));
  }

  // Whether the next instruction is never run after this one.
  bool ends_path() const {
    return mnemonic == ZYDIS_MNEMONIC_JMP || mnemonic == ZYDIS_MNEMONIC_RET ||
           mnemonic == ZYDIS_MNEMONIC_HLT || mnemonic == ZYDIS_MNEMONIC_UD2 ||
           mnemonic == ZYDIS_MNEMONIC_INT3;
  }

  ZydisDecodedOperand operands[ZYDIS_MAX_OPERAND_COUNT];
};

}  // namespace rootward::x86_64
