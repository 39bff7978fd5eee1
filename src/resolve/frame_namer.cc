#include "resolve/frame_namer.h"

namespace rootward {

FrameDescription FrameNamer::describe(const PendingFrame& frame) {
  if (const auto* in_binary = std::get_if<BinaryFrame>(&frame)) {
    FrameDescription description = symbolizer_.describe(*in_binary->binary, in_binary->code);
    description.address_bias = in_binary->address_bias;
    return description;
  }
  if (const auto* in_kernel = std::get_if<KernelFrame>(&frame))
    return symbolizer_.describe_kernel(in_kernel->address, in_kernel->is_return);
  return std::get<FrameDescription>(frame);
}

void FrameNamer::name(const std::vector<PendingFrame>& pending, FrameTable& frames) {
  for (const PendingFrame& frame : pending) {
    if (const auto* described = std::get_if<FrameDescription>(&frame))
      frames.add_frame(*described);
    else
      frames.add_frame(describe(frame));
  }
}

}  // namespace rootward
