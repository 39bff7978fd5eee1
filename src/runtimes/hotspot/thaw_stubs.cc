#include "runtimes/hotspot/thaw_stubs.h"

namespace rootward::hotspot {

// The barriers for a return and for an exception each start by loading the thread's entry, and nothing
// else there reads the thread.
std::optional<ThawStubs> ThawStubs::in(const Blob& blob, const Processor& processor, Target target) {
  constexpr u64 kLongestStubs = 2048;
  if (blob.kind != Blob::stub || blob.name.find(kThawStubsName) == std::string::npos) return std::nullopt;
  const std::string bytes =
      target.up_to(blob.code.begin, std::min(blob.code.end - blob.code.begin, kLongestStubs));
  std::optional<ThawStubs> stubs;
  for (u64 offset = 0; offset < bytes.size() && target.work(1);) {
    const Instruction instruction = processor.decode(as_bytes(bytes).subspan(offset));
    if (instruction.kind == Instruction::load && instruction.base == processor.thread) {
      if (stubs) return instruction.immediate == stubs->thread_entry ? stubs : std::nullopt;
      stubs = {blob.code, blob.code.begin + offset, static_cast<u16>(instruction.immediate)};
    }
    offset += std::max<u8>(instruction.length, 1);
  }
  return std::nullopt;
}

}  // namespace rootward::hotspot
