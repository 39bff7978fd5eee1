// SPDX-License-Identifier: MIT OR GPL-2.0-only
#pragma once

#include "capture/bpf/pieces.bpf.h"

static __always_inline void rw_cpython_collect(struct rw_capture* capture, const __u64* plan, __u64 sp) {}
