// SPDX-License-Identifier: MIT OR GPL-2.0-only
// Tracepoints, kprobes and uprobes.
#pragma once

#include "bpf/cookie.bpf.h"
#include "collectors/trace/entry_frames.bpf.h"
#include "collectors/trace/hit.bpf.h"

static __always_inline struct rw_origin rw_origin_of(void* context) {
  return __builtin_bit_cast(struct rw_origin, rw_cookie(context));
}

static __always_inline void rw_try_record(struct rw_capture* capture, void* record, __u64 size,
                                          __u64 capacity) {
  struct rw_detail* detail = rw_begin_detail(capture, RW_RECORD_SLOT, capacity);
  if (!detail) return;
  asm volatile("" : "+r"(size));
  if (size > capacity) size = capacity;
  rw_end_detail(capture, detail, bpf_probe_read_kernel(detail + 1, size, record) ? 0 : size);
}

static __always_inline void rw_send_record(struct rw_capture* capture, const struct rw_site* site,
                                           void* record) {
  __u32 last = 0;  // Its length in the high half, and its offset in the low.
  if (site->last_field) bpf_probe_read_kernel(&last, sizeof last, record + site->last_field);
  const __u64 end = site->last_field_base + (last & 0xffff) + (last >> 16);
  const __u64 size = end > site->record_size ? end : site->record_size;
  if (size <= 256)
    rw_try_record(capture, record, size, 256);
  else
    rw_try_record(capture, record, size, RW_MOST_RECORD);
}

// Returning 0 would take the event away from every other tracer.
SEC("tracepoint")
int on_tracepoint(void* record) {
  if (!rw_wants_current()) return 1;
  const __u32 index = rw_origin_of(record).site;
  const struct rw_site* site = rw_site_at(index);
  if (!site || !rw_has_room()) return 1;
  struct rw_capture* room = rw_borrow();
  if (!room) return 1;
  RW_BORROWED struct rw_capture* capture = rw_begin_hit(room);
  capture->sample.event = rw_origin_word(index, RW_HIT);
  rw_send_record(capture, site, record);
  if (rw_tracer_config.with_stacks && site->with_stack) rw_send_stack(capture, record);
  rw_finish(capture);
  return 1;
}

// A return probe comes with one at the function's entry, which only saves the time and the arguments.
static __always_inline void rw_on_probe(__u64* registers, int in_kernel) {
  if (!rw_wants_current()) return;
  const struct rw_origin origin = rw_origin_of(registers);
  const struct rw_site* site = rw_site_at(origin.site);
  if (!site || (origin.phase == RW_HIT && !rw_has_room())) return;
  struct rw_capture* room = rw_find_room();
  if (!room) return rw_count_lost(origin.phase != RW_ENTRY);
  RW_BORROWED struct rw_capture* capture = rw_begin_hit(room);
  // After a vfork, the probes of both processes see each hit.
  if (origin.pid && origin.pid != capture->sample.pid) return;
  // Arguments are read from the sample's registers, so the kernel's stand there until the stack is copied.
  if (in_kernel) rw_set_registers(capture, registers);
  const int with_stack = rw_tracer_config.with_stacks && site->with_stack;
  struct rw_call_key call = {capture->sample.piece.global_tid, origin.site, registers[RW_SP]};
  if (origin.phase == RW_ENTRY) {
    call.sp += RW_CALL_PUSHES;
    if (in_kernel && with_stack) rw_keep_entry_frames(&call, registers);
    rw_save_call(rw_handle_of(capture), origin.site, call.sp, registers[RW_PC]);
    return;
  }
  int lacks_kernel_frames = in_kernel;
  if (origin.phase == RW_EXIT || origin.phase == RW_BEFORE_RETURN) {
    // The sample shows the thread as a return probe would find it, just after the return.
    if (origin.phase == RW_BEFORE_RETURN) {
      bpf_probe_read_user(&capture->sample.registers[RW_PC], sizeof call.sp, (void*)call.sp);
      capture->sample.registers[RW_SP] = call.sp += RW_CALL_PUSHES;
    }
    capture->sample.value = registers[RW_RESULT];
    const int is_sent = rw_send_saved_call(rw_handle_of(capture), origin.site, call.sp);
    if (in_kernel && with_stack) {
      lacks_kernel_frames = !(is_sent && rw_send_entry_frames(capture, &call));
      rw_forget_entry_frames(&call);
    }
    if (!is_sent) return;
  } else {
    capture->sample.event = rw_origin_word(origin.site, RW_HIT);
    rw_send_arguments(rw_handle_of(capture), origin.site, RW_INPUTS);
  }
  if (in_kernel) rw_set_registers(capture, rw_user_registers(rw_current_task()));
  if (with_stack) rw_send_stack(capture, lacks_kernel_frames ? registers : 0);
  rw_finish(capture);
}

SEC("kprobe")
int on_kprobe(__u64* registers) {
  rw_on_probe(registers, 1);
  return 0;
}

SEC("uprobe")
int on_uprobe(__u64* registers) {
  rw_on_probe(registers, 0);
  return 0;
}

#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)

struct sigaction {
  void* sa_handler;
};

struct k_sigaction {
  struct sigaction sa;
};

struct sighand_struct {
  struct k_sigaction action[64];
};

struct task_struct___signals {
  struct sighand_struct* sighand;
};

#pragma clang attribute pop

#define RW_SIGSTOP 19
#define RW_SIGTSTP 20

struct {
  __uint(type, BPF_MAP_TYPE_RINGBUF);
  __uint(max_entries, 1 << 16);
} rw_births SEC(".maps");

// Holds a new process, as it returns from its fork, until it has its uprobes. A parent that does job
// control would take that for a suspension, and is known by what it does with SIGTSTP.
SEC("tp_btf/sys_exit")
int on_birth(__u64* arguments __attribute__((unused))) {
  __u8* state = rw_state_of(bpf_get_current_pid_tgid());
  if (!state || !(*state & RW_NEWBORN)) return 0;
  *state &= ~RW_NEWBORN;
  struct task_struct___signals* task = (void*)bpf_get_current_task();
  struct rw_birth* birth = bpf_ringbuf_reserve(&rw_births, sizeof *birth, 0);
  if (!birth) {
    rw_count(RW_LATE_CHILDREN);
    return 0;
  }
  birth->pid = rw_visible_pid((struct task_struct*)task);
  birth->is_held =
      !BPF_CORE_READ(task, sighand, action[RW_SIGTSTP - 1].sa.sa_handler) && bpf_send_signal(RW_SIGSTOP) == 0;
  if (!birth->is_held) rw_count(RW_LATE_CHILDREN);
  bpf_ringbuf_submit(birth, BPF_RB_FORCE_WAKEUP);
  return 0;
}
