// SPDX-License-Identifier: MIT OR GPL-2.0-only
// Copies the current thread's registers and the used part of its stack. A program calls, in order:
// rw_borrow, rw_begin, rw_find_stack, rw_send_kernel_frames, rw_send_user_side, rw_finish, rw_give_back.
#pragma once

#include "bpf/areas.bpf.h"
#include "bpf/identity.bpf.h"
#include "bpf/runtimes.bpf.h"
#include "bpf/uprobes.bpf.h"

// The kernel keeps other mappings at least this far below the main thread's stack.
#define RW_MAIN_STACK_GAP (128ULL << 20)

struct {
  __uint(type, BPF_MAP_TYPE_HASH);
  __uint(max_entries, RW_FIRST_PROCESSES);
  __type(key, __u32);
  __type(value, struct rw_process);
} rw_processes SEC(".maps");

// A table for the processes that do not fit there. The recorder puts in a larger one whenever it is full.
struct {
  __uint(type, BPF_MAP_TYPE_ARRAY_OF_MAPS);
  __uint(max_entries, 1);
  __type(key, __u32);
  __array(
      values, struct {
        __uint(type, BPF_MAP_TYPE_HASH);
        __uint(max_entries, 1);
        __uint(key_size, sizeof(__u32));
        __uint(value_size, sizeof(struct rw_process));
      });
} rw_more_processes SEC(".maps");

static __always_inline const struct rw_process* rw_find_process(__u32 pid) {
  const struct rw_process* process = bpf_map_lookup_elem(&rw_processes, &pid);
  if (process) return process;
  const __u32 zero = 0;
  void* more = bpf_map_lookup_elem(&rw_more_processes, &zero);
  return more ? bpf_map_lookup_elem(more, &pid) : 0;
}

// What is remembered about a thread. Threads that collide in the table only cost each other a lookup.
struct rw_thread {
  __u64 owner;
  struct rw_area area;  // The mapping that held its stack pointer.
  __u32 runtime_cost;
  __u32 credit;  // Towards its next sample, while its rate is lowered.
  __u64 credited_tid;
};

#define RW_THREAD_SLOTS 16384

struct {
  __uint(type, BPF_MAP_TYPE_ARRAY);
  __uint(max_entries, RW_THREAD_SLOTS);
  __type(key, __u32);
  __type(value, struct rw_thread);
} rw_threads SEC(".maps");

static __always_inline struct rw_thread* rw_thread_of(const struct rw_capture* capture) {
  const __u32 slot = capture->sample.piece.global_tid % RW_THREAD_SLOTS;
  return bpf_map_lookup_elem(&rw_threads, &slot);
}

// Until the recorder has seen a fork, the child goes by its parent's settings.
static __always_inline const struct rw_process* rw_process_of(const struct rw_capture* capture) {
  const struct rw_process* own = rw_find_process(capture->sample.pid);
  struct task_struct* task = rw_current_task();
  if (own || !(rw_field(task, flags) & RW_FORKED_WITHOUT_EXEC) || rw_field(task, pid) != rw_field(task, tgid))
    return own;
  return rw_find_process(rw_visible_id((__u64)BPF_CORE_READ(task, real_parent, group_leader, thread_pid)));
}

// Null, with the sample counted as lost, if there is no room for a capture.
static __always_inline struct rw_capture* rw_borrow(void) {
  struct rw_capture* capture = rw_find_room();
  if (!capture) rw_count_lost(1);
  return capture;
}

// Fills in all of the sample but event, value and event_pc.
static __always_inline void rw_begin(struct rw_capture* capture) {
  struct task_struct* task = rw_current_task();
  struct rw_sample* sample = &capture->sample;
  __builtin_memset(sample, 0, sizeof *sample);
  capture->failed = capture->runtime_cost = 0;
  sample->piece.time = bpf_ktime_get_ns();
  sample->piece.global_tid = rw_field(task, pid);
  if (rw_config.pid_namespace == RW_ROOT_PID_NAMESPACE) {
    sample->pid = rw_field(task, tgid);
    sample->tid = sample->piece.global_tid;
  } else {
    sample->pid = rw_visible_id((__u64)BPF_CORE_READ(task, group_leader, thread_pid));
    sample->tid = rw_visible_id((__u64)BPF_CORE_READ(task, thread_pid));
  }
  sample->cpu = bpf_get_smp_processor_id();
  sample->weight = 1;
  if (!rw_field(task, mm) || (rw_field(task, flags) & RW_KERNEL_THREAD_FLAGS)) return;
  bpf_probe_read_kernel(sample->registers, sizeof sample->registers, rw_user_registers(task));
  if (sample->registers[RW_PC] == 0 && sample->registers[RW_SP] == 0) return;
  sample->tls_base = rw_tls_base(task);
  sample->flags = sample->tid == 0 ? RW_FOREIGN : RW_HAS_USER_SIDE;
  if (!BPF_CORE_READ_BITFIELD_PROBED(task, in_execve)) return;
  sample->flags |= RW_IN_EXEC;
  // For a while, the memory is the new program's and the registers are the old one's.
  __u64 word;
  if (bpf_probe_read_user(&word, sizeof word, (void*)sample->registers[RW_SP]) != 0)
    sample->flags &= ~RW_HAS_USER_SIDE;
}

// The thread's own stack, and the signal stack if a handler is running on one.
struct rw_stack {
  __u64 sp;
  __u64 end;
  __u64 signal_end;
};

// The end of the stack that holds `sp`, or 0 if nothing tells. `area_end` is set where it is known.
static __always_inline __u64 rw_native_stack_end(struct rw_capture* capture, __u64 sp, __u64* area_end) {
  struct task_struct* task = rw_current_task();
  const __u64 main_end = BPF_CORE_READ(task, mm, start_stack);
  if (main_end + RW_PAGE - sp < RW_MAIN_STACK_GAP) return main_end + sizeof(__u64);

  // Finding the mapping is slow in an interrupt, and can fail.
  struct rw_thread* thread = rw_thread_of(capture);
  if (!thread) return 0;
  const __u64 tls = capture->sample.tls_base;
  const __u64 owner = main_end ^ tls ^ ((__u64)capture->sample.piece.global_tid << 42);
  if (thread->owner != owner || sp < thread->area.start || sp >= thread->area.end) {
    thread->owner = owner;
    thread->area = (struct rw_area){};
    rw_find_area(sp, &thread->area);
  }
  *area_end = thread->area.end;
  if (main_end - sp < *area_end - sp && *area_end) return main_end + sizeof(__u64);
  // A C library puts a thread's control block at the top of its stack. The main thread's is on the heap.
  if (rw_field(task, pid) == rw_field(task, tgid) || tls <= sp) return 0;
  return tls < (*area_end ? *area_end : sp + rw_config.stack_budget) ? tls : 0;
}

// Global, so that the verifier checks the hooks once.
__noinline __u64 rw_runtime_stack_end(rw_handle handle, __u64 sp) {
  struct rw_capture* capture = rw_capture_of(handle);
  return capture ? rw_ask_stack_end(capture, rw_process_of(capture), sp) : 0;
}

static __always_inline void rw_find_stack(struct rw_capture* capture, struct rw_stack* stack) {
  *stack = (struct rw_stack){capture->sample.registers[RW_SP], 0, 0};
  if (!(capture->sample.flags & RW_HAS_USER_SIDE)) return;
  struct task_struct* task = rw_current_task();
  const __u64 signal_start = rw_field(task, sas_ss_sp), signal_size = rw_field(task, sas_ss_size);
  if (stack->sp - signal_start < signal_size) {
    stack->signal_end = signal_start + signal_size;
    stack->sp = rw_interrupted_sp(stack->signal_end);
    if (stack->sp == 0) return;
  }
  stack->end = rw_runtime_stack_end(rw_handle_of(capture), stack->sp);
  __u64 area_end = 0;
  if (!stack->end) stack->end = rw_native_stack_end(capture, stack->sp, &area_end);
  if (stack->end) return;
  // A fiber's stack, somewhere in what may be a large heap.
  capture->sample.flags |= RW_OPEN_ENDED;
  const struct rw_process* process = rw_process_of(capture);
  stack->end = stack->sp + (process ? process->open_stack_bound : rw_config.first_open_stack_bound);
  if (area_end && area_end < stack->end) stack->end = area_end;
}

static __always_inline void rw_send_kernel_frames(struct rw_capture* capture, void* context) {
  if (!rw_config.with_kernel_frames) return;
  struct rw_bytes* frames = rw_begin_bytes(capture, RW_KERNEL, RW_MOST_KERNEL_FRAMES * sizeof(__u64));
  if (!frames) return;
  const long size = bpf_get_stack(context, frames + 1, RW_MOST_KERNEL_FRAMES * sizeof(__u64), 0);
  rw_end_bytes(capture, frames, size > 0 ? size : 0);
}

// Global, so that the verifier checks the runtimes' hooks once and not on every path to here.
__noinline int rw_send_stacks(rw_handle handle, __u64 sp, __u64 end, __u64 signal_end) {
  struct rw_capture* capture = rw_capture_of(handle);
  if (!capture || !(capture->sample.flags & RW_HAS_USER_SIDE)) return 0;
  if (signal_end) rw_copy_range(capture, capture->sample.registers[RW_SP] - RW_RED_ZONE, signal_end);
  rw_copy_range(capture, sp - RW_RED_ZONE, end);
  rw_undo_uprobes(handle);
  rw_collect_runtimes(capture, rw_process_of(capture), sp);
  return 0;
}

static __always_inline void rw_send_user_side(struct rw_capture* capture, const struct rw_stack* stack) {
  rw_send_stacks(rw_handle_of(capture), stack->sp, stack->end, stack->signal_end);
}

static __always_inline void rw_finish(struct rw_capture* capture) {
  if (capture->failed ||
      bpf_ringbuf_output(rw_ring(), &capture->sample, sizeof capture->sample, rw_wakeup_flag()) != 0)
    rw_count_lost(capture->sample.weight);
}
