// What HotSpot's generated code looks like on one processor.
#pragma once

#include "isa/instruction.h"
#include "runtimes/hotspot/interpreter_map.h"

namespace rootward::hotspot {

// Registers have their DWARF numbers.
struct Processor {
  u8 sp;
  u8 fp;
  u8 thread;         // Holds the JavaThread* in generated code.
  u8 link;           // Instruction::kNoRegister where a call pushes the return address.
  u32 lost_in_call;  // The stubs keep more registers than C does, and code saves what else it needs.
  u64 address_mask;  // Takes the signature off a return address.

  // The interpreter's.
  u8 bytecode;
  u8 sender_sp;        // At a method's entry.
  u64 bytecode_slot;   // In bytes below the frame pointer.
  u64 overlap_callee;  // How far a caller's stack pointer may lie below its callee's frame pointer.

  Instruction (*decode)(Bytes code);
  bool (*ends_with_call)(Bytes code);
  InterpreterMap::Scan scan_codelet;
};

void scan_x86_64_codelet(const NamedCode& codelet, bool is_entry, std::string_view bytes,
                         std::vector<FramelessCode>& found);
void scan_aarch64_codelet(const NamedCode& codelet, bool is_entry, std::string_view bytes,
                          std::vector<FramelessCode>& found);

}  // namespace rootward::hotspot
