// Walking Go frames on x86-64.
#pragma once

#include "runtimes/go/pclntab.h"
#include "runtimes/runtime.h"

namespace rootward::go {

// The offsets that the BPF program needs, read from the runtime's own machine
// code because they change from release to release. Nothing if it is unfamiliar.
std::optional<CapturePlan> plan_for_x86_64(const MappedBinary& mapped, const Pclntab& table);

// The target of the direct call that ends at `return_address`; 0 if there is none.
u64 call_target(const ElfFile& elf, u64 return_address);

// Moves the cursor to the caller of a frame whose return address lies just
// below `frame_top`. False if the stack was not copied that far.
inline bool pop_frame(Cursor& cursor, const Memory& memory, u64 frame_top, u32 frame_size) {
  Registers& registers = cursor.registers;
  if (!memory.read(frame_top - 8, registers.pc)) return false;
  // Every function with a frame saves rbp first, but an interrupted one may not have got that far.
  const u64 slot = frame_top - 16;
  u64 saved = 0;
  if (frame_size != 0 && (!cursor.exact || registers[x86_64::rbp] == slot) && memory.read(slot, saved))
    registers.set(x86_64::rbp, saved);
  registers.set(x86_64::rsp, frame_top);
  cursor.exact = false;
  return true;
}

// Moves the cursor from the signal trampoline to the interrupted instruction.
bool pop_signal_frame(Cursor& cursor, const Memory& memory);

}  // namespace rootward::go
