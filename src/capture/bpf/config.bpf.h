// SPDX-License-Identifier: MIT OR GPL-2.0-only
#pragma once

#include "capture/bpf/kernel.bpf.h"
#include "capture/bpf/wire.h"

const volatile struct rw_config rw_config SEC(".rodata.capture");
