// SPDX-License-Identifier: MIT OR GPL-2.0-only
// Reading the current process's memory, with the pages that NUMA balancing has hidden.
#pragma once

#include "bpf/config.bpf.h"
#include "bpf/hidden_pages.bpf.h"

// These give 0, or else fill `to` with zeros.

static __always_inline long rw_read_within_page(void* to, __u64 size, __u64 from) {
  if (bpf_probe_read_user(to, size, (void*)from) == 0) return 0;
  if (!rw_config.page_tables.direct_map) return -1;
  if (rw_read_hidden(&rw_config.page_tables, to, size, from) == 0) return 0;
  return bpf_probe_read_user(to, size, (void*)from);  // The page may have come back meanwhile.
}

#define RW_LONGEST_READ 512

// The verifier cannot tell that the two parts of a read add up to its size.
struct rw_read_room {
  __u8 bytes[2 * RW_LONGEST_READ];
};

// Where it is global, it spares its callers' stacks.
RW_TAKES_POINTERS int rw_read_across_pages(struct rw_read_room* to, __u64 size, __u64 from) {
  if (!rw_config.page_tables.direct_map || !to || size > RW_LONGEST_READ) return -1;
  __u64 head = RW_PAGE - from % RW_PAGE;
  if (head > size) head = size;
  __u64 tail = size - head;
  barrier_var(head);
  barrier_var(tail);
  if (head <= RW_LONGEST_READ && tail <= RW_LONGEST_READ && rw_read_within_page(to->bytes, head, from) == 0 &&
      rw_read_within_page(to->bytes + head, tail, from + head) == 0)
    return 0;
  return bpf_probe_read_user(to, size, (void*)from);
}

// An rw_read_room at `to` must lie within its map's value, though only `size` bytes are written.
static __always_inline long rw_read_user(void* to, __u64 size, __u64 from) {
  return bpf_probe_read_user(to, size, (void*)from) == 0 ? 0 : rw_read_across_pages(to, size, from);
}

// The word at a user address, or 0 if it cannot be read.
__noinline __u64 rw_user_word(__u64 address) {
  __u64 word;
  rw_read_within_page(&word, sizeof word, address);
  return word;
}
