// SPDX-License-Identifier: MIT OR GPL-2.0-only
// How uprobes change the registers of aarch64.
#pragma once

#include "bpf/pieces.bpf.h"

#define RW_LONGEST_INSTRUCTION 4

// A trap leaves the program counter at the breakpoint, and the trampoline is nothing more than one.
static __always_inline void rw_undo_trap(__u64* registers, __u64 trampoline,
                                         __u64 slot __attribute__((unused)), __u64 original) {
  if (original && registers[RW_PC] == trampoline) registers[RW_PC] = original;
}

// The planted address may still be in the link register, and signed in the bits above the address.
static __always_inline void rw_patch_registers(__u64* registers, const struct rw_patch* patch) {
  if (patch->address >= registers[RW_SP] && patch->planted && (registers[RW_LR] ^ patch->planted) << 25 == 0)
    registers[RW_LR] = patch->original;
}
