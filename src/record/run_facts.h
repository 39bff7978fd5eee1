// What a live recording says about itself: its properties, and what went amiss.
#pragma once

#include "capture/session.h"

namespace rootward {

void describe_run(const Target& target, Profile& profile);

// Sets the losses and counters of `profile` to what `now` adds to `before`, and explains them.
void note_mishaps(const Mishaps& now, const Mishaps& before, Profile& profile);

}  // namespace rootward
