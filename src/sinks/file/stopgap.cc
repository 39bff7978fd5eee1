#include "sinks/file/stopgap.h"

#include "model/copy_frames.h"

namespace rootward {

namespace {

SymbolOptions without_dwarf(SymbolOptions symbols) {
  symbols.inline_frames = symbols.awaits_downloads = false;
  return symbols;
}

}  // namespace

Stopgap::Stopgap(const SymbolOptions& symbols, const FrameTable& frames,
                 const recording::FileEncoder& encoder, u64 file_size)
    : start(file_size),
      namer_(without_dwarf(symbols)),
      frames_(copy_frames(frames, true)),
      encoder_(encoder) {}

std::string Stopgap::encode(const std::vector<PendingFrame>& pending, const recording::Batch& batch) {
  namer_.name(pending, frames_);
  return encoder_.encode(frames_, batch);
}

}  // namespace rootward
