// What a live recording says about itself: its properties, and what went amiss.
#pragma once

#include "capture/session.h"

namespace rootward {

void describe_run(const Target& target, Profile& profile);

// Adds the notes that say what its lost samples and its counters mean.
void explain_counters(Profile& profile);

}  // namespace rootward
