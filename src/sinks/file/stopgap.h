// A provisional end of a recording, for the time that naming with debug information is behind.
#pragma once

#include "formats/recording/encoder.h"
#include "resolve/frame_namer.h"

namespace rootward {

// It has the same samples as the real end will, named without lines and inline frames. It is cut off
// again once the real end is as long, so only a killed recorder leaves one.
class Stopgap {
 public:
  // The other arguments are the state of the file, all of which is real so far.
  Stopgap(const SymbolOptions& symbols, const FrameTable& frames, const recording::FileEncoder& encoder,
          u64 file_size);

  std::string encode(const std::vector<PendingFrame>& pending, const recording::Batch& batch);

  const u64 start;
  std::string real_end;  // As far as it is ready.

 private:
  FrameNamer namer_;
  FrameTable frames_;
  recording::FileEncoder encoder_;
};

}  // namespace rootward
