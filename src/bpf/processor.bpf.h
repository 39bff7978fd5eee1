// SPDX-License-Identifier: MIT OR GPL-2.0-only
// Each of these files defines the same names.
#pragma once

#if defined(__x86_64__)
#include "bpf/x86_64.bpf.h"
#elif defined(__aarch64__)
#include "bpf/aarch64.bpf.h"
#else
#error "Rootward records on x86-64 and aarch64 only"
#endif
