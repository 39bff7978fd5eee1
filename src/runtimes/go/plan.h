// SPDX-License-Identifier: MIT OR GPL-2.0-only
// What the Go runtime and its capture.bpf.h tell each other. Also compiled as C.
#pragma once

#include <linux/types.h>

enum { rw_go_tag = 0x676f676f };

struct go_plan {
  __u64 m_goroutine;    // The offset of m.curg.
  __u64 m_vdso_sp;      // The offset of m.vdsoSP.
  __s64 tls_offset;     // Of the current g, from the TLS base.
  __u64 tls_offset_at;  // In a shared library: where the dynamic loader stores that offset.
  __u64 has_cgo;
  __u64 g_saved_lr;  // The offset of g.sched.lr, on a processor that has a link register.
};

// Offsets in runtime.g, which starts with its stack's bounds. The saved pc follows the saved sp.
enum { GO_G_M = 48, GO_G_SAVED_SP = 56 };

// The payload: where the thread last left its two stacks.
struct go_thread {
  __u64 system_sp;
  __u64 goroutine;  // 0 while the thread runs none.
  __u64 goroutine_sp;
  __u64 goroutine_pc;
  __u64 goroutine_lr;
};
