// One A64 instruction, decoded as far as frames and the flow of control need.
#pragma once

#include "model/capture.h"

namespace rootward::aarch64 {

constexpr u64 kInstructionSize = 4;

// Pointer authentication signs a return address in the bits above the address. Linux maps
// nothing above 48 bits unless a program asks for it.
constexpr u64 strip_signature(u64 address) { return address & ((u64{1} << 48) - 1); }

// Registers have their DWARF numbers, so 31 is sp.
struct Instruction {
  // The zero register, a vector register, a part of a register, or none at all.
  static constexpr u8 kNone = 32;

  enum Kind : u8 {
    other,
    add,           // first = base + immediate, in 64 bits. Also sub, and mov between registers.
    add_register,  // first = base + second * immediate, which is 1 or -1.
    constant,      // first = immediate.
    load,  // first, and then second, are `size` bytes each at base + immediate; then base += writeback.
    store,
    call,  // Of the instruction's address + immediate, like jump and conditional.
    jump,
    conditional,
    indirect_call,  // Of base, like indirect_jump and ret.
    indirect_jump,
    ret,
    system_call,
    trap,  // brk, hlt, udf: nothing follows.
    hint,  // nop, bti, and those that sign or authenticate the link register.
  };

  // A trap if `code` is too short.
  explicit Instruction(Bytes code);
  explicit Instruction(u32 bits);

  bool writes(unsigned number) const { return (written >> number & 1) != 0; }
  bool is_call() const { return kind == call || kind == indirect_call; }

  // Whether the next instruction is never run after this one.
  bool ends_path() const { return kind == jump || kind == indirect_jump || kind == ret || kind == trap; }

  u32 word = 0;
  Kind kind = other;
  u8 first = kNone;
  u8 second = kNone;
  u8 base = kNone;
  u8 size = 0;
  bool is_pair = false;
  u32 written =
      0;  // A bit for each general register that it may change. A call lists only the link register.
  i64 immediate = 0;
  i64 writeback = 0;
};

}  // namespace rootward::aarch64
