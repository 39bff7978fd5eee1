// A second table with the same ids as the first.
#pragma once

#include "model/frame_table.h"

namespace rootward {

inline FrameTable copy_frames(const FrameTable& frames, bool with_inline_frames) {
  FrameTable copy;
  for (StringId id = 0; id < frames.string_count(); ++id) copy.intern_string(frames.string(id));
  for (ModuleId id = 0; id < frames.module_count(); ++id) copy.intern_module(frames.module(id));
  for (FunctionId id = 0; id < frames.function_count(); ++id) copy.intern_function(frames.function(id));
  for (FrameId id = 0; id < frames.frame_count(); ++id)
    copy.add_frame(frames.frame(id).address, frames.frame(id).offset,
                   with_inline_frames ? frames.lines(id) : frames.lines(id).first(1));
  return copy;
}

}  // namespace rootward
