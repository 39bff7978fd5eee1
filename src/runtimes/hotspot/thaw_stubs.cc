#include "runtimes/hotspot/thaw_stubs.h"

namespace rootward::hotspot {

// Each barrier starts by loading the thread's entry into the stack pointer. It changes no chunk until it
// has made room on the stack, which it then aligns.
std::optional<ThawStubs> ThawStubs::in(const Blob& blob, const Processor& processor, Target target) {
  constexpr u64 kLongestStubs = 2048;
  constexpr i64 kAlignment = -16;
  if (blob.kind != Blob::stub || blob.name.find(kThawStubsName) == std::string::npos) return std::nullopt;
  const std::string bytes =
      target.up_to(blob.code.begin, std::min(blob.code.end - blob.code.begin, kLongestStubs));
  ThawStubs stubs{.code = blob.code};
  std::size_t found = 0;
  for (u64 offset = 0; offset < bytes.size() && found < stubs.untouched.size();) {
    const Instruction instruction = processor.decode(as_bytes(bytes).subspan(offset));
    CodeRange& barrier = stubs.untouched[found];
    if (barrier.begin == 0 && instruction.kind == Instruction::load && instruction.base == processor.thread) {
      if (found > 0 && instruction.immediate != stubs.thread_entry) return std::nullopt;
      barrier.begin = blob.code.begin + offset;
      stubs.thread_entry = static_cast<u16>(instruction.immediate);
    }
    offset += std::max<u8>(instruction.length, 1);
    if (barrier.begin != 0 && instruction.kind == Instruction::mask && instruction.immediate == kAlignment) {
      barrier.end = blob.code.begin + offset;
      ++found;
    }
  }
  stubs.mounting = {blob.code.begin, stubs.return_barrier()};
  return found == stubs.untouched.size() ? std::optional(stubs) : std::nullopt;
}

}  // namespace rootward::hotspot
