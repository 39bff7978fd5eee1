// Bugs in released kernels that we must avoid. They are known by version, since a probe would trigger them.
#pragma once

#include <array>

#include "os/kernel_settings.h"

namespace rootward {

// The version of Linux that a kernel was built from. Debian and Ubuntu keep the third number of `release` at
// 0, and give the true one in `build` (uname -v) and `signature` (/proc/version_signature).
std::array<u32, 3> upstream_version(std::string_view release, std::string_view build,
                                    std::string_view signature);

// With CONFIG_HARDENED_USERCOPY, these versions take vmap_area_lock to check where bpf_probe_read_user
// writes: a ring, a large map, or an interrupt's own stack. The interrupted code may hold that lock. The
// check came with 5.19, and the stable series of 5.10 and 5.15 do not have it.
bool checks_user_copies_under_lock(const std::array<u32, 3>& version);

// The same for the running kernel. If its configuration cannot be read, the worst is assumed.
bool can_deadlock_reading_user_memory(const KernelSettings& kernel);

}  // namespace rootward
