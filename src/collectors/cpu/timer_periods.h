// A clock is two timers whose rates add up to the one asked for, so that the time between samples varies.
// One timer would keep step with a loop of its own period, and see only one place in it.
#pragma once

#include <array>

#include "base/bytes.h"

namespace rootward {

// Timers of a CPU share the ticks about evenly. A thread's own timers each start from a whole period, so
// there one of them takes nearly all. `random` chooses among many pairs, so that no one loop fits them all.
std::array<u64, 2> timer_periods(u64 mean_period, bool is_whole_cpu, u32 random);

}  // namespace rootward
