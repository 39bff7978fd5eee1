// SPDX-License-Identifier: MIT OR GPL-2.0-only
// System calls. These tracepoints need no tracefs.
#pragma once

#include <asm/unistd.h>

#include "collectors/trace/hit.bpf.h"

#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)

struct linux_binprm {
  const char* filename;
};

#pragma clang attribute pop

#define RW_LARGEST_ERRNO 4095
#define RW_CALL_BITS (RW_ENTRY_SENT | RW_CALL_SKIPPED | RW_TEXT_MISSING)

static __always_inline const struct rw_site* rw_syscall_site(__u64 number) {
  return number < RW_SYSCALLS ? rw_site_at(number) : 0;
}

static __always_inline __u32 rw_syscall_number(__u64 registers) {
  __u64 number = 0;
  bpf_probe_read_kernel(&number, sizeof number, (__u64*)registers + RW_SYSCALL_NUMBER);
  return number;
}

SEC("tp_btf/sys_enter")
int on_syscall_entry(__u64* arguments) {
  __u8* state = rw_current_state();
  if (!state || *state == RW_IGNORED) return 0;
  *state = (*state & ~RW_CALL_BITS) | RW_CALL_SKIPPED;
  if (!rw_is_in_scope()) return 0;
  if (rw_is_32_bit_call()) {
    rw_count(RW_32_BIT_CALLS);
    return 0;
  }
  const __u32 number = arguments[1];
  const struct rw_site* site = rw_syscall_site(number);
  if (!site) return 0;
  const int is_launch = !rw_is_watched(*state);
  if (is_launch && number != __NR_execve) return 0;

  if (!site->sends_entry) {
    struct rw_capture* room = rw_find_room();
    if (!room) return 0;
    RW_BORROWED struct rw_capture* capture = rw_begin_hit(room);
    rw_save_call(rw_handle_of(capture), number, 0, 0);
    *state &= ~RW_CALL_BITS;
    return 0;
  }
  if (!rw_has_room()) return 0;
  struct rw_capture* room = rw_borrow();
  if (!room) return 0;
  RW_BORROWED struct rw_capture* capture = rw_begin_hit(room);
  capture->sample.event = rw_origin_word(number, is_launch ? RW_LAUNCH : RW_ENTRY);
  const int lacks_text = rw_send_arguments(rw_handle_of(capture), number, RW_INPUTS);
  if (rw_tracer_config.with_stacks && site->with_stack && !is_launch) rw_send_stack(capture, 0);
  if (rw_submit(capture))
    *state = (*state & ~RW_CALL_BITS) | RW_ENTRY_SENT | (lacks_text ? RW_TEXT_MISSING : 0);
  else
    rw_count_lost(1);
  return 0;
}

// The user's stack is the same here as at the entry, so a call that a filter rejects costs no copy.
SEC("tp_btf/sys_exit")
int on_syscall_exit(__u64* arguments) {
  __u8* state = rw_current_state();
  if (!state || !rw_is_watched(*state)) return 0;
  const __u8 call = *state;
  *state &= ~RW_CALL_BITS;
  if (call & RW_CALL_SKIPPED) return 0;
  const __u32 number = rw_syscall_number(arguments[0]);
  const struct rw_site* site = rw_syscall_site(number);
  const __u64 result = arguments[1];

  if (call & RW_ENTRY_SENT) {
    struct rw_capture* room = rw_find_room();
    if (!room) {
      rw_count_lost_end();
      return 0;
    }
    RW_BORROWED struct rw_capture* capture = rw_begin_hit(room);
    capture->sample.event = rw_origin_word(0, RW_EXIT);
    capture->sample.value = result;
    if (site)
      rw_send_arguments(rw_handle_of(capture), number,
                        call & RW_TEXT_MISSING ? RW_INPUTS | RW_OUTPUTS : RW_OUTPUTS);
    if (!rw_submit(capture)) rw_count_lost_end();
    return 0;
  }
  if (!site || rw_is_32_bit_call() || !rw_is_in_scope()) return 0;
  if (rw_tracer_config.only_failed && result < (__u64)-RW_LARGEST_ERRNO) return 0;
  struct rw_capture* room = rw_borrow();
  if (!room) return 0;
  RW_BORROWED struct rw_capture* capture = rw_begin_hit(room);
  capture->sample.value = result;
  if (!rw_send_saved_call(rw_handle_of(capture), number, 0)) return 0;
  if (rw_tracer_config.with_stacks_at_exits && site->with_stack) rw_send_stack(capture, 0);
  rw_finish(capture);
  return 0;
}

// A thread that execs takes over its process's id. The kernel has the path now, if the entry could not read
// it.
SEC("tp_btf/sched_process_exec")
int on_exec(__u64* arguments) {
  const __u32 old_tid = arguments[1];
  const __u8* old_state = rw_state_of(old_tid);
  __u8* state = rw_state_of(bpf_get_current_pid_tgid());
  if (!old_state || !state) return 0;
  *state = *old_state ? *old_state : rw_decide_watch(bpf_get_current_task());
  if ((*state & RW_WATCH_BITS) == RW_AWAITING_EXEC)
    *state = RW_WATCHED | (*state & RW_ENTRY_SENT ? RW_ENTRY_SENT : RW_CALL_SKIPPED);
  if (!(*state & RW_ENTRY_SENT)) return 0;
  struct rw_capture capture;
  rw_begin(&capture);
  capture.sample.event = rw_origin_word(0, RW_EXEC);
  capture.sample.value = old_tid;
  const __u64 path = (__u64)BPF_CORE_READ((struct linux_binprm*)arguments[2], filename);
  rw_add_pointee(&capture,
                 rw_send_string(capture.sample.piece.global_tid, capture.sample.piece.time, 0, path, 1));
  rw_submit(&capture);
  return 0;
}
