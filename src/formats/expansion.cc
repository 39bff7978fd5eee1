#include "formats/expansion.h"

#include <fmt/core.h>

#include "base/text.h"

namespace rootward {
namespace {

// In bytes: a stack's node, and an entry of any other table with its place in an index.
constexpr u64 kNodeCost = 12;
constexpr u64 kEntryCost = 64;

// A report's tree has a node for each inlined function, wherever its frame appears.
constexpr u32 kUsualInlining = 32;

[[noreturn]] void refuse_expansion(std::string_view what, u64 per_byte) {
  limits::refuse(what,
                 fmt::format("{} plus {} times the input's size", format_size(limits::kBaseExpansion),
                             with_commas(per_byte)),
                 limits::kTrustRemedy);
}

}  // namespace

void Expansion::count_tables() {
  const FrameTable& frames = profile_->frames;
  const StackTable& stacks = profile_->stacks;
  u64 bytes = kNodeCost * (stacks.size() - stacks_);
  bytes += kEntryCost * (frames.function_count() - std::exchange(functions_, frames.function_count()));
  bytes += kEntryCost * (frames.module_count() - std::exchange(modules_, frames.module_count()));
  for (; strings_ < frames.string_count(); ++strings_) bytes += kEntryCost + frames.string(strings_).size();
  for (; threads_ < profile_->threads.size(); ++threads_)
    bytes += 3 * kEntryCost + 2 * profile_->threads[threads_].comm.size() +
             profile_->threads[threads_].host.size();
  bytes += profile_->labels.memory() - std::exchange(label_bytes_, profile_->labels.memory());
  for (; frames_ < frames.frame_count(); ++frames_) {
    bytes += kEntryCost + frames.lines(frames_).size_bytes();
    has_wide_frames_ |= frames.frame(frames_).line_count > kUsualInlining;
  }
  for (; has_wide_frames_ && stacks_ < stacks.size(); ++stacks_)
    if (const u32 count = frames.frame(stacks.frame(stacks_)).line_count; count > kUsualInlining)
      bytes += kNodeCost * count;
  stacks_ = stacks.size();
  entries_counted_ = entries();
  keep(bytes);
}

void Expansion::raise_or_refuse() {
  most_kept_ = limits::most_for(stored(), limits::kMemoryPerByte);
  if (kept_ > most_kept_) refuse_expansion("the memory that it needs", limits::kMemoryPerByte);
}

void Expansion::unpack(u64 bytes) {
  unpacked_ += bytes;
  if (unpacked_ > limits::most_for(stored(), limits::kUnpackedPerByte))
    refuse_expansion("its decompressed size", limits::kUnpackedPerByte);
}

Bytes Expansion::peek(InputStream& input, u64 size) {
  for (u64 step = std::min(size, limits::kMiB);; step = std::min(size, step + limits::kMiB)) {
    const Bytes bytes = input.peek(step);
    keep(bytes.size());
    release(bytes.size());
    if (bytes.size() < step || step == size) return bytes;
  }
}

}  // namespace rootward
