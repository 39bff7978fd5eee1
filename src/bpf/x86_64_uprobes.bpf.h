// SPDX-License-Identifier: MIT OR GPL-2.0-only
// How uprobes change the registers of x86-64.
#pragma once

#include "bpf/pieces.bpf.h"

#define RW_BREAKPOINT 0xcc
#define RW_LONGEST_INSTRUCTION 15

// Offsets in the trampoline of Linux 6.11: three pushes, a system call, two pops and a return.
#define RW_TRAMPOLINE_SECOND_POP 15
#define RW_TRAMPOLINE_RETURN 16

static __always_inline void rw_leave_trampoline(__u64* registers, __u64 offset, __u64 slot, __u64 original) {
  if (offset < RW_TRAMPOLINE_SECOND_POP && slot + 8 - registers[RW_SP] <= 24) {
    registers[RW_PC] = original;
    registers[RW_SP] = slot + 8;
    return;
  }
  // The kernel is done, and has put the return address back on the stack.
  registers[RW_SP] += offset == RW_TRAMPOLINE_RETURN ? 8 : offset == RW_TRAMPOLINE_SECOND_POP ? 16 : 24;
  bpf_probe_read_user(&registers[RW_PC], 8, (void*)(registers[RW_SP] - 8));
}

// The trap leaves the program counter behind the breakpoint. Padding before a function looks the same.
static __always_inline int rw_is_behind_breakpoint(__u64 pc) {
  __u8 code[2];
  bpf_probe_read_user(code, sizeof code, (void*)(pc - 1));
  return pc % 16 != 0 && code[0] == RW_BREAKPOINT && code[1] != RW_BREAKPOINT;
}

// `slot` and `original` are the newest return probe's.
static __always_inline void rw_undo_trap(__u64* registers, __u64 trampoline, __u64 slot, __u64 original) {
  if (registers[RW_PC] - trampoline <= RW_TRAMPOLINE_RETURN)
    rw_leave_trampoline(registers, registers[RW_PC] - trampoline, slot, original);
  else if (rw_is_behind_breakpoint(registers[RW_PC]))
    registers[RW_PC]--;
}

// A return address is always on the stack.
#define rw_patch_registers(registers, patch)
