// SPDX-License-Identifier: MIT OR GPL-2.0-only
// Sends a stack's memory. Each whole page is compared, byte for byte, with this CPU's mirror of what the
// recorder has, and is sent only if it differs. That costs the program about as much as sending it, and
// spares the ring and the recorder nearly all of a deep stack.
#pragma once

#include "bpf/blocks.bpf.h"
#include "bpf/rooms.bpf.h"

#define RW_PAGE_WORDS (RW_PAGE / sizeof(__u64))

// Fewer pages than this are cheaper to send in one piece.
#define RW_FEWEST_MIRRORED_PAGES 2

struct rw_page {
  __u64 words[RW_PAGE_WORDS];
};

struct {
  __uint(type, BPF_MAP_TYPE_ARRAY);
  __uint(max_entries, 1);  // Set by the loader.
  __type(key, __u32);
  __type(value, struct rw_page);
} rw_mirror SEC(".maps");

// The state of the one program that is using this CPU's mirror.
struct rw_mirror_use {
  __u64 users;  // More than one where a program has interrupted another.
  __u64 pieces;
  __u64 failed;
  struct rw_pages run;   // Pages that need no bytes, and have not been reported yet.
  struct rw_pages next;  // The header of `page`.
  struct rw_page page;
};

struct {
  __uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
  __uint(max_entries, 1);
  __type(key, __u32);
  __type(value, struct rw_mirror_use);
} rw_mirror_uses SEC(".maps");

static __always_inline struct rw_mirror_use* rw_mirror_use(void) {
  const __u32 zero = 0;
  return bpf_map_lookup_elem(&rw_mirror_uses, &zero);
}

static __always_inline int rw_is_same_page(const struct rw_page* a, const struct rw_page* b) {
  const __u64 *left = a->words, *right = b->words;
#pragma nounroll
  for (__u64 turns = RW_PAGE_WORDS / 32; turns > 0; turns--, left += 32, right += 32) {
    barrier_var(turns);  // The compiler would compare pointers instead, which older verifiers cannot follow.
    __u64 difference = 0;
#pragma unroll
    for (int word = 0; word < 32; word++) {
      difference |= left[word] ^ right[word];
      barrier_var(difference);  // It would also load all words first, and keep them on the stack.
    }
    if (difference) return 0;
  }
  return 1;
}

static __always_inline void rw_end_run(struct rw_mirror_use* use) {
  if (!use->run.count) return;
  use->failed |= bpf_ringbuf_output(rw_ring(), &use->run, sizeof use->run, BPF_RB_NO_WAKEUP);
  use->pieces++;
  use->run.count = 0;
}

// How the page that `use` has just read is to be reported. Global, so that the verifier checks it once.
__noinline int rw_compare_page(__u32 index) {
  const struct rw_mirror_use* use = rw_mirror_use();
  const struct rw_page* known = bpf_map_lookup_elem(&rw_mirror, &index);
  return use && known && rw_is_same_page(known, &use->page) ? RW_SAME_PAGES : RW_NEW_PAGE;
}

// Returns 1 after the page before `end`, or once the ring is full.
static __always_inline __u64 rw_mirror_next_page(__u32 turn __attribute__((unused)), __u64 end) {
  struct rw_mirror_use* use = rw_mirror_use();
  if (!use) return 1;
  const __u32 index = use->next.cpu * rw_config.mirror_slots + use->next.slot;
  const __u32 type = rw_read_within_page(&use->page, RW_PAGE, use->next.address) == 0 ? rw_compare_page(index)
                                                                                      : RW_ABSENT_PAGES;
  if (type != use->run.piece.type) rw_end_run(use);
  if (type == RW_NEW_PAGE) {
    struct rw_page* known = bpf_map_lookup_elem(&rw_mirror, &index);
    // A slot changes only if the recorder hears of it.
    if (!known ||
        bpf_ringbuf_output(rw_ring(), &use->next, sizeof use->next + sizeof use->page, BPF_RB_NO_WAKEUP))
      use->failed = 1;
    else
      bpf_probe_read_kernel(known, sizeof *known, &use->page);
    use->pieces++;
  } else if (use->run.count) {
    use->run.count++;
  } else {
    use->run = use->next;
    use->run.piece.type = type;
  }
  use->next.address += RW_PAGE;
  use->next.slot = (use->next.slot + 1) & (rw_config.mirror_slots - 1);
  return use->failed || use->next.address >= end;
}

RW_DEFINE_LOOP(rw_mirror_pages, rw_mirror_next_page, rw_config.mirror_slots)

// Like rw_send_range(), for whole pages: at least one, and no more than the mirror has slots.
__noinline int rw_send_pages(__u32 global_tid, __u64 time, __u64 start, __u64 end) {
  struct rw_mirror_use* use = rw_mirror_use();
  const __u32 cpu = bpf_get_smp_processor_id();
  if (!use || cpu >= rw_config.mirrored_cpus) return rw_send_range(global_tid, time, start, end);
  rw_atomic_add(&use->users, 1);
  if (*(volatile __u64*)&use->users != 1) {
    rw_atomic_add(&use->users, -1);
    return rw_send_range(global_tid, time, start, end);
  }
  // The stacks of a process's threads lie a round distance apart, and would share their slots.
  const __u16 slot = (start / RW_PAGE + global_tid * 37) & (rw_config.mirror_slots - 1);
  use->next = (struct rw_pages){{RW_NEW_PAGE, global_tid, time}, start, cpu, slot, 1};
  use->pieces = use->failed = use->run.count = 0;
  rw_mirror_pages(end);
  rw_end_run(use);
  const int pieces = use->failed ? -1 : use->pieces;
  rw_atomic_add(&use->users, -1);
  return pieces;
}

// Adds user memory to the sample, up to the byte budget. Of a stack that is larger than the mirror, the
// outer end goes through it, which changes least.
__noinline int rw_add_range(rw_handle handle, __u64 start, __u64 end) {
  struct rw_capture* capture = rw_capture_of(handle);
  if (!capture || start >= end) return 0;
  if (end - start > rw_config.stack_budget) {
    end = start + rw_config.stack_budget;
    capture->sample.flags |= RW_OVER_BUDGET;
  }
  const __u32 tid = capture->sample.piece.global_tid;
  const __u64 time = capture->sample.piece.time;
  const __u64 pages_end = end & ~(RW_PAGE - 1);
  __u64 pages_start = (start + RW_PAGE - 1) & ~(RW_PAGE - 1);
  if (pages_end >= pages_start + RW_FEWEST_MIRRORED_PAGES * RW_PAGE) {
    if (pages_end - pages_start > rw_config.mirror_slots * RW_PAGE)
      pages_start = pages_end - rw_config.mirror_slots * RW_PAGE;
    rw_add_pieces(capture, rw_send_range(tid, time, start, pages_start));
    rw_add_pieces(capture, rw_send_pages(tid, time, pages_start, pages_end));
    start = pages_end;
  }
  rw_add_pieces(capture, rw_send_range(tid, time, start, end));
  return 0;
}

#define rw_copy_range(capture, start, end) rw_add_range(rw_handle_of(capture), start, end)
