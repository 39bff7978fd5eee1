// SPDX-License-Identifier: MIT OR GPL-2.0-only
// rw_find_area(address, area) sets `area` to the current process's mapping that holds the address, if it can.
#pragma once

#include "bpf/portable.bpf.h"

struct rw_area {
  __u64 start;
  __u64 end;
};

#ifdef RW_BASELINE
#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)

struct rb_node {
  struct rb_node* rb_right;
  struct rb_node* rb_left;
};

struct rb_root {
  struct rb_node* rb_node;
};

struct mm_struct___tree {
  struct rb_root mm_rb;
};

struct vm_area_struct___tree {
  struct rb_node vm_rb;
  struct mm_struct___tree* vm_mm;
};

#pragma clang attribute pop

// Enough for a million mappings.
#define RW_TALLEST_TREE 40

// The kernel's address of the mapping, or 0. No lock is held, so the search may stray while the tree changes.
__noinline __u64 rw_search_areas(__u64 address) {
  const struct mm_struct___tree* memory = (const void*)rw_field(rw_current_task(), mm);
  if (!bpf_core_field_exists(memory->mm_rb)) return 0;
  const struct rb_node* node = BPF_CORE_READ(memory, mm_rb.rb_node);
#pragma nounroll
  for (int depth = 0; node && depth < RW_TALLEST_TREE; depth++) {
    const struct vm_area_struct___tree* linked = 0;
    linked = (const void*)node - bpf_core_field_offset(linked->vm_rb);
    const struct vm_area_struct* area = (const void*)linked;
    if (address < BPF_CORE_READ(area, vm_start))
      node = BPF_CORE_READ(node, rb_left);
    else if (address >= BPF_CORE_READ(area, vm_end))
      node = BPF_CORE_READ(node, rb_right);
    else
      return BPF_CORE_READ(linked, vm_mm) == memory ? (__u64)area : 0;
  }
  return 0;
}

static __always_inline void rw_find_area(__u64 address, struct rw_area* area) {
  const struct vm_area_struct* found = (const void*)rw_search_areas(address);
  if (!found) return;
  const __u64 start = BPF_CORE_READ(found, vm_start), end = BPF_CORE_READ(found, vm_end);
  if (address >= start && address < end) *area = (struct rw_area){start, end};
}
#else
static long rw_note_area(struct task_struct* task __attribute__((unused)), struct vm_area_struct* found,
                         struct rw_area** area) {
  **area = (struct rw_area){found->vm_start, found->vm_end};
  return 0;
}

// It fails while the address space is locked.
static __always_inline void rw_find_area(__u64 address, struct rw_area* area) {
  bpf_find_vma(rw_current_task(), address, rw_note_area, &area, 0);
}
#endif
