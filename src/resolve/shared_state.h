// What all the processes of one recording share.
#pragma once

#include "resolve/frame_ids.h"
#include "resolve/image_store.h"
#include "resolve/notes.h"
#include "resolve/process_control.h"

namespace rootward {

struct SharedState {
  SharedState(const BinarySearch& binary_search, Profile& target, RuntimeList known = built_in_runtimes())
      : search(binary_search),
        runtimes(std::move(known)),
        profile(target),
        notes(target),
        images(search),
        frames(profile.frames.frame_count()),
        open_memory(search.live ? open_live_memory : open_no_memory) {}

  const BinarySearch search;
  const RuntimeList runtimes;
  Profile& profile;  // For the thread that takes the events.
  Notes notes;
  ImageStore images;
  FrameIds frames;
  OpenMemory open_memory;
  ProcessControl* control = nullptr;
};

}  // namespace rootward
