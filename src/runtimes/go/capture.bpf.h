// SPDX-License-Identifier: MIT OR GPL-2.0-only
// A Go thread moves between a goroutine's stack and a system stack, both of
// which may lie in the heap. This tells where they end, and copies the other one.
#pragma once

#ifndef __cplusplus  // runtimes/stopped_hooks.h stands in for it.
#include "bpf/payload.bpf.h"
#endif
#include "runtimes/go/labels.bpf.h"

// Before Go 1.21, the runtime takes a thread that C started to have this much stack above it.
#define RW_GO_GUESSED_STACK 1024

static __always_inline __u64 rw_go_m_in_tls(const struct rw_capture* capture, const struct go_plan* plan) {
  const __u64 offset = plan->tls_offset_at ? rw_user_word(plan->tls_offset_at) : plan->tls_offset;
  return rw_user_word(rw_user_word(capture->sample.tls_base + offset) + GO_G_M);
}

#ifdef __aarch64__
// How far below m.vdsoSP the frame of the vDSO's caller starts, at most.
#define RW_GO_VDSO_FRAME 64

// An m starts with its system stack's g, which points back at it.
static __always_inline int rw_go_is_m(__u64 m) { return m && rw_user_word(rw_user_word(m) + GO_G_M) == m; }

// Go keeps g in x28, and in TLS only with cgo. The vDSO may use x28, but leaves its caller's m in x21.
static __always_inline __u64 rw_go_m(const struct rw_capture* capture, const struct go_plan* plan) {
  if (plan->has_cgo) {
    const __u64 m = rw_go_m_in_tls(capture, plan);
    if (rw_go_is_m(m)) return m;
    // A thread that C starts inherits its parent's registers. The kernel knows
    // the main thread's TLS base only once it has switched away from it.
    if (capture->sample.tid != capture->sample.pid) return 0;
  }
  const __u64 m = rw_user_word(capture->sample.registers[28] + GO_G_M);
  if (rw_go_is_m(m)) return m;
  return rw_go_is_m(capture->sample.registers[21]) ? capture->sample.registers[21] : 0;
}
#else
#define RW_GO_VDSO_FRAME 16

// The runtime's description of the thread, which starts with its system stack's g.
static __always_inline __u64 rw_go_m(const struct rw_capture* capture, const struct go_plan* plan) {
  return rw_go_m_in_tls(capture, plan);
}
#endif

// The end of the stack of `g` if it holds `sp`, or else 0.
__noinline __u64 rw_go_end_of(__u64 g, __u64 sp) {
  __u64 bounds[2];
  rw_read_within_page(bounds, sizeof bounds, g);
  return sp >= bounds[0] && sp <= bounds[1] ? bounds[1] : 0;
}

// The end of the Go stack that holds `sp`, or 0 if it is none.
static __always_inline __u64 rw_go_stack_end(struct rw_capture* capture, const struct rw_plan* tagged,
                                             __u64 sp) {
  const struct go_plan* plan = (const struct go_plan*)tagged->words;
  const __u64 m = rw_go_m(capture, plan);
  if (!m) return 0;
  const __u64 goroutine = rw_user_word(m + plan->m_goroutine);
  const __u64 end = goroutine ? rw_go_end_of(goroutine, sp) : 0;
  // With cgo the system stack is the C library's, and the runtime only estimates its bounds.
  return end || plan->has_cgo ? end : rw_go_end_of(rw_user_word(m), sp);
}

static __always_inline void rw_go_collect(struct rw_capture* capture, const struct rw_plan* tagged,
                                          __u64 sp) {
  const struct go_plan* plan = (const struct go_plan*)tagged->words;
  const __u64 m = rw_go_m(capture, plan);
  if (!m) return;
  struct go_thread* thread = rw_begin_payload(capture, rw_go_tag, sizeof *thread);
  if (!thread) return;
  const __u64 goroutine = rw_user_word(m + plan->m_goroutine);
  *thread = (struct go_thread){.goroutine = goroutine};
  thread->labels =
      rw_go_send_labels(rw_handle_of(capture), goroutine, plan->g_labels, plan->labels_are_a_map);
  if (plan->has_cgo) thread->system_sp = rw_user_word(rw_user_word(m) + GO_G_SAVED_SP);

  __u64 start = 0;
  __u64 end = 0;
  if (goroutine) {
    thread->goroutine_sp = rw_user_word(goroutine + GO_G_SAVED_SP);
    thread->goroutine_pc = rw_user_word(goroutine + GO_G_SAVED_SP + sizeof(__u64));
#ifdef __aarch64__
    thread->goroutine_lr = rw_user_word(goroutine + plan->g_saved_lr);
#endif
    if (!rw_go_end_of(goroutine, sp)) {
      // A call of the vDSO leaves the goroutine without saving its state.
      start = rw_user_word(m + plan->m_vdso_sp) - RW_GO_VDSO_FRAME;
      if (!rw_go_end_of(goroutine, start)) start = thread->goroutine_sp;
      end = rw_go_end_of(goroutine, start);
    } else if (plan->has_cgo) {
      // C may have called this goroutine back.
      start = thread->system_sp;
      end = rw_go_end_of(rw_user_word(m), start);
      if (end - start >= RW_GO_GUESSED_STACK && end - start < GO_FOREIGN_STACK)
        end = start + GO_FOREIGN_STACK;
    }
  }
  rw_end_payload(capture, thread, sizeof *thread);
  rw_copy_range(capture, start, end);
}
