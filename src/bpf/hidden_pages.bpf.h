// SPDX-License-Identifier: MIT OR GPL-2.0-only
// NUMA balancing takes all rights from a process's pages, to see from which node each is next
// used. Nobody uses those of old frames, so they stay hidden, and a BPF program cannot take the
// fault that would bring one back. The page is still there, though, in the kernel's direct map.
#pragma once

#include "bpf/portable.bpf.h"
#include "bpf/wire.h"

#ifdef __x86_64__
// Bits of a page table's entry. The physical address stops short of the bits that mean encryption.
#define RW_ENTRY_PRESENT 0x1
#define RW_ENTRY_HUGE 0x80
#define RW_ENTRY_NO_RIGHTS 0x100
#define RW_ENTRY_SPECIAL 0x200  // Such as a device's memory.
#define RW_ENTRY_ADDRESS ((1ULL << 46) - RW_PAGE)

// The kernel's address for a byte in a hidden page of the current process, or else 0.
static __always_inline __u64 rw_hidden_address(const volatile struct rw_page_tables* tables, __u64 address) {
  if (address >> (tables->top_shift + 8) != 0) return 0;
  __u64 table = (__u64)BPF_CORE_READ(rw_current_task(), mm, pgd);
#pragma nounroll
  for (__u64 shift = tables->top_shift; shift >= 12; shift -= 9) {
    __u64 entry;
    bpf_probe_read_kernel(&entry, sizeof entry, (void*)(table + (address >> shift) % 512 * sizeof entry));
    if (!(entry & RW_ENTRY_PRESENT)) {
      if ((entry & (RW_ENTRY_NO_RIGHTS | RW_ENTRY_SPECIAL)) != RW_ENTRY_NO_RIGHTS) return 0;
      if (shift != 12 && (shift != 21 || !(entry & RW_ENTRY_HUGE))) return 0;
      // The address is inverted, against L1TF.
      const __u64 within = (1ULL << shift) - 1;
      const __u64 physical = (~entry & RW_ENTRY_ADDRESS & ~within) | (address & within);
      return physical < tables->memory_end ? tables->direct_map + physical : 0;
    }
    if ((entry & RW_ENTRY_HUGE) || (entry & RW_ENTRY_ADDRESS) >= tables->memory_end) return 0;
    table = tables->direct_map + (entry & RW_ENTRY_ADDRESS);
  }
  return 0;
}
#else
#define rw_hidden_address(tables, address) 0ULL
#endif

// Gives 0 if the bytes lie in one hidden page, and were read. Otherwise `to` must be overwritten.
static __always_inline long rw_read_hidden(const volatile struct rw_page_tables* tables, void* to, __u64 size,
                                           __u64 from) {
  const __u64 source = from % RW_PAGE + size <= RW_PAGE ? rw_hidden_address(tables, from) : 0;
  if (!source || bpf_probe_read_kernel(to, size, (void*)source) != 0) return -1;
  // Nothing held the page, which may have become another's.
  return rw_hidden_address(tables, from) == source ? 0 : -1;
}
