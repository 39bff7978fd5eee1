// Decodes A64 instructions.
#pragma once

#include "isa/instruction.h"
#include "model/capture.h"

namespace rootward::aarch64 {

constexpr u64 kInstructionSize = 4;

// Pointer authentication signs a return address in the bits above the address. Linux maps
// nothing above 48 bits unless a program asks for it.
constexpr u64 strip_signature(u64 address) { return address & ((u64{1} << 48) - 1); }

Instruction decode_word(u32 word);

// The instruction with which `code` starts.
Instruction decode(Bytes code);

bool ends_with_call(Bytes code);

}  // namespace rootward::aarch64
