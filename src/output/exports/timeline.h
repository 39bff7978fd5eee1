// Prepares samples for the formats that show them in time, on a track for each thread.
#pragma once

#include "model/profile.h"

namespace rootward::exports {

// These formats know a thread by its ids alone. Where two hosts use one id, the later host's gets a new one,
// and the profile a note.
void renumber_threads_of_other_hosts(Profile& profile);

// Time that was not sampled belongs to no instant, so an entry for it that has no time gets `first_time`.
void date_unsampled_time(std::span<Sample> samples, u64 first_time);

// On a thread's own track, a slice of such time would overlap the real samples. This moves it to a track
// beside them, where each entry starts after the one before has ended.
void give_unsampled_time_own_tracks(Profile& profile, std::span<Sample> samples);

// The waits of parked tasks overlap each other. This spreads them over as many tracks as that takes, and
// makes one that stands for several tasks as long as each of those waited.
void give_parked_tasks_own_tracks(Profile& profile, std::span<Sample> samples);

}  // namespace rootward::exports
