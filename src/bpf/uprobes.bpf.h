// SPDX-License-Identifier: MIT OR GPL-2.0-only
// Uprobes, ours or anyone's, change a thread: return probes replace return addresses with a
// trampoline's, and probed instructions run in the [uprobes] page. This takes that out of a sample.
#pragma once

#include "bpf/rooms.bpf.h"
#ifdef __aarch64__
#include "bpf/aarch64_uprobes.bpf.h"
#else
#include "bpf/x86_64_uprobes.bpf.h"
#endif

#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)

struct return_instance {
  unsigned long stack;  // The stack pointer at the function's entry.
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

#define RW_MOST_RETURN_PROBES 64

// To be called after the stack has been sent.
__noinline int rw_undo_uprobes(rw_handle handle) {
  struct rw_capture* capture = rw_capture_of(handle);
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
  else
    rw_undo_trap(registers, trampoline, BPF_CORE_READ(instance, stack),
                 BPF_CORE_READ(instance, orig_ret_vaddr));

  for (int depth = 0; instance && depth < RW_MOST_RETURN_PROBES; depth++) {
    struct rw_bytes* bytes = rw_begin_bytes(capture, RW_PATCH, sizeof(struct rw_patch));
    if (!bytes) break;
    struct rw_patch* patch = (struct rw_patch*)(bytes + 1);
    BPF_CORE_READ_INTO(&patch->address, instance, stack);
    BPF_CORE_READ_INTO(&patch->original, instance, orig_ret_vaddr);
    patch->planted = trampoline;
    rw_patch_registers(registers, patch);
    rw_end_bytes(capture, bytes, sizeof *patch);
    instance = BPF_CORE_READ(instance, next);
  }
  return 0;
}
