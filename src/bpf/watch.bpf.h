// SPDX-License-Identifier: MIT OR GPL-2.0-only
// Which threads belong to the target. The programs run for every task on the machine, so this is asked first.
#pragma once

#include "bpf/identity.bpf.h"

const volatile struct rw_watch_config rw_watch_config SEC(".rodata.watch");

#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)

struct kernfs_node {
  __u64 id;
};

struct cgroup_subsys_state {
  struct cgroup_subsys_state* parent;
};

struct cgroup {
  struct cgroup_subsys_state self;  // The first member.
  struct kernfs_node* kn;
};

struct css_set {
  struct cgroup* dfl_cgrp;
};

struct task_struct___cgroups {
  struct css_set* cgroups;
};

#pragma clang attribute pop

// A byte for every possible thread id. The low bits are an rw_watch.
#define RW_MOST_TIDS (1 << 22)
#define RW_WATCH_BITS 7
#define RW_ENTRY_SENT 8
#define RW_CALL_SKIPPED 16
#define RW_TEXT_MISSING 32
#define RW_OFF_CPU 64
#define RW_NEWBORN 128

struct rw_state_row {
  __u8 states[64];
};

struct {
  __uint(type, BPF_MAP_TYPE_ARRAY);
  __uint(max_entries, RW_MOST_TIDS / 64);
  __type(key, __u32);
  __type(value, struct rw_state_row);
} rw_states SEC(".maps");

// How to watch the processes and threads that the recorder names, by the ids that it sees.
struct {
  __uint(type, BPF_MAP_TYPE_HASH);
  __uint(max_entries, 1);  // Set by the loader.
  __type(key, __u32);
  __type(value, __u32);
} rw_roots SEC(".maps");

static __always_inline __u8* rw_state_of(__u32 global_tid) {
  const __u32 index = global_tid / 64;
  struct rw_state_row* row = bpf_map_lookup_elem(&rw_states, &index);
  return row ? &row->states[global_tid % 64] : 0;
}

static __always_inline __u32 rw_visible_pid(const struct task_struct* task) {
  return rw_visible_id((__u64)BPF_CORE_READ(task, group_leader, thread_pid));
}

// RW_UNDECIDED if the recorder has not named the task's process. `address` is that of its task_struct.
__noinline int rw_root_watch(__u64 address) {
  const __u32 key = rw_visible_pid((const struct task_struct*)address);
  const __u32* watch = bpf_map_lookup_elem(&rw_roots, &key);
  return watch ? *watch : RW_UNDECIDED;
}

#define RW_MOST_ANCESTORS 16

// For a thread that is older than the recording. `address` is that of its task_struct.
__noinline int rw_decide_watch(__u64 address) {
  const struct task_struct* task = (const struct task_struct*)address;
  const int own = rw_root_watch(address);
  if (own) return own;
  const __u32 key = rw_visible_id((__u64)BPF_CORE_READ(task, thread_pid)) | RW_THREAD_ROOT;
  const __u32* watch = bpf_map_lookup_elem(&rw_roots, &key);
  if (watch) return *watch;
  if (rw_watch_config.watches_all) return RW_WATCHED;
  // The recorder names every descendant that it finds, but one may have been born since it looked.
  for (int level = 0; rw_watch_config.follows_children && level < RW_MOST_ANCESTORS; level++) {
    task = BPF_CORE_READ(task, real_parent);
    const int inherited = rw_root_watch((__u64)task);
    if (inherited) return inherited == RW_WATCHED ? RW_WATCHED : RW_IGNORED;
  }
  return RW_IGNORED;
}

static __always_inline __u8* rw_current_state(void) {
  __u8* state = rw_state_of(bpf_get_current_pid_tgid());
  if (state && *state == RW_UNDECIDED) *state = rw_decide_watch(bpf_get_current_task());
  return state;
}

// The same for a program that has no hook in the exec, from which a launched command is watched.
static __always_inline __u8* rw_state_since_exec(void) {
  __u8* state = rw_current_state();
  const struct task_struct* task = rw_current_task();
  if (state && *state == RW_AWAITING_EXEC && !(rw_field(task, flags) & RW_FORKED_WITHOUT_EXEC))
    *state = RW_WATCHED;
  return state;
}

static __always_inline int rw_is_watched(__u8 state) { return (state & RW_WATCH_BITS) >= RW_WATCHED_ALONE; }

__noinline int rw_is_in_cgroup(__u64 address) {
  if (!rw_watch_config.cgroup_id) return 1;
  struct cgroup* group = BPF_CORE_READ((struct task_struct___cgroups*)address, cgroups, dfl_cgrp);
  for (int level = 0; group && level < 32; level++) {
    if (BPF_CORE_READ(group, kn, id) == rw_watch_config.cgroup_id) return 1;
    group = (struct cgroup*)BPF_CORE_READ(group, self.parent);
  }
  return 0;
}

// Whether the current thread is on the wanted CPUs and in the wanted cgroup, which can change at any time.
static __always_inline int rw_is_in_scope(void) {
  if (rw_watch_config.has_cpu_list) {
    const __u32 cpu = bpf_get_smp_processor_id() % RW_MOST_CPUS;
    if (!(rw_watch_config.cpus[cpu / 64] >> cpu % 64 & 1)) return 0;
  }
  return !rw_watch_config.cgroup_id || rw_is_in_cgroup(bpf_get_current_task());
}

static __always_inline int rw_wants_current(void) {
  const __u8* state = rw_current_state();
  return state && rw_is_watched(*state) && rw_is_in_scope();
}

// For the tracepoint task_newtask. Every new task's byte is written, so nothing is left of one that had its
// id before. `bits` are added for a task that is watched, and `process_bits` too if it is a new process.
static __always_inline void rw_note_new_task(const struct task_struct* task, __u8 bits, __u8 process_bits) {
  const __u8* parent = rw_current_state();
  const int tid = BPF_CORE_READ(task, pid);
  __u8* child = rw_state_of(tid);
  if (!parent || !child) return;
  const int is_process = tid == BPF_CORE_READ(task, tgid);
  const int is_followed =
      (*parent & RW_WATCH_BITS) == RW_WATCHED && (!is_process || rw_watch_config.follows_children);
  *child = is_followed ? RW_WATCHED | bits | (is_process ? process_bits : 0) : RW_IGNORED;
}
