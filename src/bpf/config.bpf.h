// SPDX-License-Identifier: MIT OR GPL-2.0-only
#pragma once

#include "bpf/kernel.bpf.h"
#include "bpf/wire.h"

const volatile struct rw_config rw_config SEC(".rodata.capture");
