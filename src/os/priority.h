// Getting a CPU in time on a busy machine.
#pragma once

namespace rootward {

// Applies to the calling thread and the threads that it starts. Returns false if it is not permitted.
bool set_nice(int value);

// Changes nothing for a thread whose priority is lower already.
void lower_priority_to(int nice);

// Has the calling thread run soon after it wakes, and not behind all that are runnable, as long as it keeps
// within its share. Any user may. It takes effect from Linux 6.12; before 6.6 sleepers ran soon anyway.
void ask_for_short_time_slices();

}  // namespace rootward
