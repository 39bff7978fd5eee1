#include "pipeline/frame_namer.h"

namespace rootward {

void FrameNamer::name(const std::vector<PendingFrame>& pending, FrameTable& frames) {
  for (const PendingFrame& frame : pending) {
    if (const auto* in_binary = std::get_if<BinaryFrame>(&frame)) {
      FrameDescription description = symbolizer_.describe(*in_binary->binary, in_binary->code);
      description.address_bias = in_binary->address_bias;
      frames.add_frame(description);
    } else if (const auto* in_kernel = std::get_if<KernelFrame>(&frame)) {
      frames.add_frame(symbolizer_.describe_kernel(in_kernel->address, in_kernel->is_return));
    } else {
      frames.add_frame(std::get<FrameDescription>(frame));
    }
  }
}

}  // namespace rootward
