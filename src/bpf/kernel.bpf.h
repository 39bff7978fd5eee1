// SPDX-License-Identifier: MIT OR GPL-2.0-only
// The few fields of the kernel's structures that we read. libbpf finds their
// offsets in the running kernel's BTF.
#pragma once

// libbpf's headers need the kernel's first.
#include <linux/bpf.h>
#include <linux/types.h>
// clang-format off
#include <bpf/bpf_helpers.h>
#include <bpf/bpf_core_read.h>
// clang-format on

#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)

struct mm_struct {
  unsigned long start_stack;
  void* pgd;
};

struct vm_area_struct {
  unsigned long vm_start;
  unsigned long vm_end;
};

struct ns_common {
  unsigned int inum;
};

struct pid_namespace {
  struct ns_common ns;
};

struct upid {
  int nr;
  struct pid_namespace* ns;
};

struct pid {
  unsigned int level;
  struct upid numbers[1];
};

struct thread_struct {
  unsigned long fsbase;  // Of x86-64.
  struct {
    unsigned long tp_value;
  } uw;  // Of aarch64.
};

struct task_struct {
  unsigned int flags;
  struct mm_struct* mm;
  unsigned int in_execve : 1;
  int pid;
  int tgid;
  struct task_struct* real_parent;
  struct task_struct* group_leader;
  struct pid* thread_pid;
  unsigned long sas_ss_sp;
  unsigned long sas_ss_size;
  struct thread_struct thread;
};

#pragma clang attribute pop

// PF_IO_WORKER and PF_KTHREAD: threads that never run in user space.
#define RW_KERNEL_THREAD_FLAGS (0x10 | 0x200000)
#define RW_FORKED_WITHOUT_EXEC 0x40
#define RW_EXITING 0x4
