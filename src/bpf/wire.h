// SPDX-License-Identifier: MIT OR GPL-2.0-only
// What the BPF programs and the recorder say to each other. Both include this.
//
// A sample travels as several pieces, each one record of the ring, and a final
// RW_SAMPLE that counts them. If any piece does not fit, the final one is not
// sent, so a sample arrives whole or is counted as lost.
#pragma once

#include <linux/types.h>

enum rw_piece_type {
  RW_SAMPLE,               // struct rw_sample.
  RW_MEMORY,               // struct rw_memory, then blocks: each a struct rw_block and its bytes.
  RW_KERNEL,               // struct rw_bytes, then return addresses, leaf first.
  RW_PAYLOAD,              // struct rw_bytes, then bytes for a runtime.
  RW_DETAIL,               // struct rw_bytes, then bytes for the source that owns the program.
  RW_PATCH,                // struct rw_bytes, then a struct rw_patch.
  RW_NEW_PAGE,             // struct rw_pages, then the page's bytes, which are now those of its slot.
  RW_SAME_PAGES,           // struct rw_pages: they hold what their slots do.
  RW_ABSENT_PAGES,         // struct rw_pages: they could not be read.
  RW_FIRST_OWN_TYPE = 16,  // A source may send records of its own, which start with a type from here on.
};

// The thread and the time tell which sample a piece belongs to.
struct rw_piece {
  __u32 type;
  __u32 global_tid;
  __u64 time;
};

struct rw_bytes {
  struct rw_piece piece;
  __u64 size;  // The record may be longer.
};

struct rw_memory {
  struct rw_piece piece;
  __u64 address;
};

struct rw_block {
  __u32 size;
  __u32 is_valid;
};

// The smallest page: a kernel's own may hold several.
#define RW_PAGE 4096ULL

// No record is longer.
#define RW_LARGEST_RECORD (512ULL << 10)

// Whole pages of a stack. Each CPU has a mirror, a circle of slots with the pages that it sent last. The
// recorder keeps the same one, so that a page that has not changed need not be sent again.
struct rw_pages {
  struct rw_piece piece;
  __u64 address;
  __u32 cpu;
  __u16 slot;  // Of the first page. Those of the others follow it.
  __u16 count;
};

// A word of the memory sent so far that a return probe may have replaced. On aarch64 the function has saved
// it anywhere in its frame, and `address` is where that ends. The newest call comes first.
struct rw_patch {
  __u64 address;
  __u64 planted;
  __u64 original;
};

enum rw_sample_flag {
  RW_HAS_USER_SIDE = 1,
  RW_IN_EXEC = 2,
  RW_OVER_BUDGET = 4,
  RW_OPEN_ENDED = 8,
  RW_FOREIGN = 16,     // From outside the recorder's pid namespace.
  RW_SHED = 32,        // Its weight includes ticks that were left out because the ring was filling up.
  RW_NOT_COPIED = 64,  // The registers were sent without the stack.
};

// The first words of the kernel's struct pt_regs.
#ifdef __aarch64__
#define RW_REGISTER_WORDS 35
#else
#define RW_REGISTER_WORDS 21
#endif
#define RW_MOST_KERNEL_FRAMES 127

struct rw_sample {
  struct rw_piece piece;
  __u32 pid;  // In the recorder's pid namespace, like tid.
  __u32 tid;
  __u32 cpu;
  __u32 flags;
  __u32 pieces;
  __u32 weight;  // How many ticks it stands for.
  __u64 event;   // These two mean what the source says.
  __u64 value;
  __u64 event_pc;  // Where a sampled event says that it happened, in the kernel or in user space; else 0.
  __u64 tls_base;
  __u64 stack_end;  // With RW_NOT_COPIED: where the copy would have ended.
  __u64 registers[RW_REGISTER_WORDS];
};

// How to reach a page through the kernel's direct map; all zeros if that is not to be tried.
struct rw_page_tables {
  __u64 direct_map;  // The kernel's address for physical address 0.
  __u64 memory_end;
  __u64 top_shift;  // The lowest bit of an address that indexes the top table.
};

// What page_tables.bpf.c gets and gives. It reads `word` at `address`.
struct rw_page_tables_trial {
  // The addresses of these variables of the kernel's, for a program that cannot look them up.
  __u64 page_offset_base;
  __u64 max_pfn;
  __u64 pgdir_shift;
  __u64 address;
  __u64 word;
  struct rw_page_tables tables;
};

// So many CPUs, by their numbers, share a ring.
#define RW_CPUS_IN_GROUP 8

// Fixed when a program is loaded.
struct rw_config {
  __u64 stack_budget;
  __u64 first_open_stack_bound;
  __u64 wakeup_bytes;
  __u64 pid_namespace;  // Its inode number.
  __u64 with_kernel_frames;
  __u64 ring_bytes;  // Of each.
  __u64 ring_count;
  __u64 mirror_slots;  // Of each CPU; a power of two.
  __u64 mirrored_cpus;
  struct rw_page_tables page_tables;
};

// Lost samples are counted by when they were taken, in a circle of slots that spans about nine minutes.
#define RW_LOSS_SLOT_SHIFT 23
#define RW_LOSS_SLOTS 65536

struct rw_losses {
  __u64 is_recorder_asleep;  // It has stopped its timer, and is to be woken by the next sample.
  __u64 total;
  __u64 ends;  // Of calls and waits whose starts were sent. They are not among the total.
  __u32 slots[RW_LOSS_SLOTS];
};

// How a thread is watched.
enum rw_watch {
  RW_UNDECIDED,
  RW_IGNORED,
  RW_AWAITING_EXEC,
  RW_WATCHED_ALONE,
  RW_WATCHED,  // With the threads that it starts, and its children if they are followed.
};

// In the keys of rw_roots, for a thread rather than a process.
#define RW_THREAD_ROOT (1U << 31)

#define RW_MOST_CPUS 8192

// The target, for the programs that run for every task on the machine.
struct rw_watch_config {
  __u64 watches_all;
  __u64 follows_children;
  __u64 cgroup_id;
  __u64 has_cpu_list;
  __u64 cpus[RW_MOST_CPUS / 64];
};

// The sampler's own settings.
struct rw_sampler_config {
  __u64 copy_budget;   // Nanoseconds a tick that copying may take; 0 for no limit.
  __u64 clock_period;  // The mean time between ticks, if the only event is a clock.
};

// The sampler's own records, each a bare rw_piece: ticks of the target's time that get no stack.
enum {
  RW_TICK_IN_COPY = RW_FIRST_OWN_TYPE,  // It fell due while the stack of a wait was being copied.
  RW_TICK_UNFOLLOWED,                   // The kernel has stopped telling us of that process.
};
