// The A64 instructions that build addresses and masks, which native frames have no need of.
#pragma once

#include <bit>
#include <optional>

#include "unwind/aarch64_instruction.h"

namespace rootward::aarch64 {

// What adr or adrp at `address` gives.
inline std::optional<u64> address_from_pc(const Instruction& instruction, u64 address) {
  const u32 word = instruction.word;
  if ((word & 0x1f000000) != 0x10000000) return std::nullopt;
  const i64 distance = i64{static_cast<i32>(word << 8) >> 13} * 4 + (word >> 29 & 3);
  return word >> 31 != 0 ? (address & ~u64{0xfff}) + distance * 4096 : address + distance;
}

// `and` or `orr` of a whole register with one run of ones, such as -16.
struct Mask {
  bool is_and = false;
  u8 source = Instruction::kNone;
  u64 bits = 0;
};

inline std::optional<Mask> mask_of(const Instruction& instruction) {
  const u32 word = instruction.word;
  if ((word & 0xdfc00000) != 0x92400000) return std::nullopt;
  const u8 source = word >> 5 & 31;
  return Mask{(word >> 29 & 1) == 0, source == 31 ? Instruction::kNone : source,
              std::rotr(~u64{0} >> (63 - (word >> 10 & 63)), static_cast<int>(word >> 16 & 63))};
}

}  // namespace rootward::aarch64
