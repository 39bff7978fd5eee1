// One instruction of any processor, decoded as far as stack frames and the flow of control need.
#pragma once

#include "base/bytes.h"

namespace rootward {

enum class Flow : u8 {
  none,
  call,  // Of target(), like jump and conditional.
  jump,
  conditional,
  indirect_call,  // Of the address in `base`, or in memory if the kind is `load`; likewise the next two.
  indirect_jump,
  ret,          // It has no `base` on a processor whose calls push the return address.
  system_call,  // Or a software interrupt.
  undecodable,
};

// Registers have their DWARF numbers. The default value stands for bytes that cannot be read or decoded.
struct Instruction {
  // Also stands for the zero register, a vector register, or a part of a register.
  static constexpr u8 kNoRegister = 32;

  // What it computes. Any other register in `written` gets a value that is not described.
  enum Kind : u8 {
    other,
    add,           // first = base + immediate. Also a subtraction, and a move between registers.
    add_register,  // first = base + second * immediate, which is 1 or -1.
    mask,          // first = base & immediate.
    constant,      // first = immediate.
    address,       // first = target().
    page,          // first = target(), which counts from the instruction's page.
    load,          // first, and in a pair then second, are `size` bytes each at base + immediate.
    store,         // The reverse of a load. A push is a store and a pop is a load.
    push_copy,     // It pushes the word at base + immediate, where base is the stack pointer.
    touch,         // It reads memory at `base` only so as to fault if the page is protected.
    hint,          // An A64 hint: nop, bti, and those that sign or authenticate the link register.
    trap,          // Nothing runs after it.
  };

  bool writes(unsigned number) const { return (written >> number & 1) != 0; }
  bool is_call() const { return flow == Flow::call || flow == Flow::indirect_call; }
  bool transfers_register() const { return first != kNoRegister || second != kNoRegister; }

  // Whether the next instruction is never run after this one.
  bool ends_path() const {
    return flow == Flow::jump || flow == Flow::indirect_jump || flow == Flow::ret || kind == trap;
  }

  // The address that it refers to, given its own.
  u64 target(u64 own) const { return (kind == page ? own & ~u64{0xfff} : own) + immediate; }

  Flow flow = Flow::undecodable;
  Kind kind = trap;
  u8 length = 0;
  u8 first = kNoRegister;
  u8 second = kNoRegister;
  u8 base = kNoRegister;
  u8 updated = kNoRegister;  // A transfer also sets this register to base + writeback.
  u8 size = 0;
  bool is_pair = false;
  u32 word = 0;     // The encoding of an A64 instruction.
  u32 written = 0;  // A bit for each general register that it may change. A call has only the link register.
  i32 writeback = 0;
  i64 immediate = 0;
};

}  // namespace rootward
