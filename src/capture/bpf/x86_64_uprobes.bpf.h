// SPDX-License-Identifier: MIT OR GPL-2.0-only
// Uprobes, ours or anyone's, change a thread: return probes replace return addresses with a
// trampoline's, and probed instructions run in the [uprobes] page. This takes that out of a sample.
#pragma once

#include "capture/bpf/pieces.bpf.h"

#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)

struct return_instance {
  unsigned long stack;  // Where the return address was.
  unsigned long orig_ret_vaddr;
  struct return_instance* next;
};

struct uprobe_task {
  struct return_instance* return_instances;
  struct uprobe* active_uprobe;
  unsigned long vaddr;
  unsigned long xol_vaddr;
};

struct xol_area {
  unsigned long vaddr;
};

struct uprobes_state {
  struct xol_area* xol_area;
};

struct mm_struct___uprobes {
  struct uprobes_state uprobes_state;
};

struct task_struct___uprobes {
  struct mm_struct___uprobes* mm;
  struct uprobe_task* utask;
};

#pragma clang attribute pop

#define RW_BREAKPOINT 0xcc
#define RW_LONGEST_INSTRUCTION 15
#define RW_MOST_RETURN_PROBES 64

// Offsets in the trampoline of Linux 6.11: three pushes, a system call, two pops and a return.
#define RW_TRAMPOLINE_SECOND_POP 15
#define RW_TRAMPOLINE_RETURN 16

static __always_inline void rw_leave_trampoline(__u64* registers, __u64 offset,
                                                struct return_instance* newest) {
  const __u64 slot = BPF_CORE_READ(newest, stack);
  if (offset < RW_TRAMPOLINE_SECOND_POP && slot + 8 - registers[RW_SP] <= 24) {
    registers[RW_PC] = BPF_CORE_READ(newest, orig_ret_vaddr);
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

// To be called after the stack has been sent.
__noinline int rw_undo_uprobes(struct rw_capture* capture) {
  struct task_struct___uprobes* task = (void*)bpf_get_current_task();
  if (!capture || !bpf_core_field_exists(task->utask)) return 0;
  struct uprobe_task* probed = BPF_CORE_READ(task, utask);
  if (!probed) return 0;
  const __u64 trampoline = BPF_CORE_READ(task, mm, uprobes_state.xol_area, vaddr);
  struct return_instance* instance = BPF_CORE_READ(probed, return_instances);

  __u64* registers = capture->sample.registers;
  const __u64 stepped = registers[RW_PC] - BPF_CORE_READ(probed, xol_vaddr);
  if (stepped <= RW_LONGEST_INSTRUCTION && BPF_CORE_READ(probed, active_uprobe))
    registers[RW_PC] = BPF_CORE_READ(probed, vaddr) + stepped;
  else if (registers[RW_PC] - trampoline <= RW_TRAMPOLINE_RETURN)
    rw_leave_trampoline(registers, registers[RW_PC] - trampoline, instance);
  else if (rw_is_behind_breakpoint(registers[RW_PC]))
    registers[RW_PC]--;

  for (int depth = 0; instance && depth < RW_MOST_RETURN_PROBES; depth++) {
    struct rw_bytes* bytes = rw_begin_bytes(capture, RW_PATCH, sizeof(struct rw_patch));
    if (!bytes) break;
    struct rw_patch* patch = (struct rw_patch*)(bytes + 1);
    BPF_CORE_READ_INTO(&patch->address, instance, stack);
    BPF_CORE_READ_INTO(&patch->original, instance, orig_ret_vaddr);
    patch->planted = trampoline;
    rw_end_bytes(capture, bytes, sizeof *patch);
    instance = BPF_CORE_READ(instance, next);
  }
  return 0;
}
