// Puts calls, which arrive as they end, in the order in which they began.
#pragma once

#include "model/profile.h"

namespace rootward {

// The samples of one thread, under all of its names. Each CPU's idle task is a thread.
struct ThreadSamples {
  ThreadId thread = 0;  // Under its last name.
  std::vector<const Sample*> samples;
};

// In order of first appearance, with the samples in their given order.
std::vector<ThreadSamples> split_by_thread(const Profile& profile, std::span<const Sample> samples);

// Callers come before their callees even where the trace's clock gives them the same time.
void order_by_start(const StackTable& stacks, std::vector<const Sample*>& calls);

}  // namespace rootward
