// What HotSpot's generated code looks like on one processor.
#pragma once

#include "runtimes/hotspot/interpreter_map.h"

namespace rootward::hotspot {

// An instruction, as far as the stack is concerned.
struct Instruction {
  static constexpr u8 kNoRegister = 0xff;

  enum Kind : u8 {
    other,
    add,           // to = from + number, where no register counts as 0
    add_register,  // to = from + second * number
    align,         // to = from & number
    load,          // to = [from + number], and second is the next word; then from += step
    store,         // [to + number] = from, and the next word is second; then to += step
    push,
    pop,
    leave,
    poll,  // Of a safepoint.
    call,
    ret,
    branch,  // To number.
    jump,    // To number.
    jump_register,
    jump_memory,
    trap,  // Also what cannot be read or decoded.
  };

  Kind kind = trap;
  u8 length = 0;
  u8 to = kNoRegister;  // DWARF numbers.
  u8 from = kNoRegister;
  u8 second = kNoRegister;
  i16 step = 0;
  u32 overwritten = 0;  // The registers that `other` or `load` writes.
  u64 number = 0;
};

// Registers have their DWARF numbers.
struct Processor {
  u8 sp;
  u8 fp;
  u8 link;           // Instruction::kNoRegister where a call pushes the return address.
  u32 lost_in_call;  // The stubs keep more registers than C does, and code saves what else it needs.
  u64 address_mask;  // Takes the signature off a return address.

  // The interpreter's.
  u8 bytecode;
  u8 sender_sp;        // At a method's entry.
  u64 bytecode_slot;   // In bytes below the frame pointer.
  u64 overlap_callee;  // How far a caller's stack pointer may lie below its callee's frame pointer.

  Instruction (*decode)(std::string_view bytes, u64 address);
  bool (*ends_with_call)(Bytes code);
  InterpreterMap::Scan scan_codelet;
};

Instruction decode_x86_64(std::string_view bytes, u64 address);
Instruction decode_aarch64(std::string_view bytes, u64 address);

void scan_x86_64_codelet(const NamedCode& codelet, bool is_entry, std::string_view bytes,
                         std::vector<FramelessCode>& found);
void scan_aarch64_codelet(const NamedCode& codelet, bool is_entry, std::string_view bytes,
                          std::vector<FramelessCode>& found);

}  // namespace rootward::hotspot
