#include "runtimes/v8/builtins.h"

#include <elf.h>

#include "base/byte_reader.h"

namespace rootward::v8 {
namespace {

constexpr u64 kPageSize = 4096;

}  // namespace

// The builtins are the one large stretch of code without unwind tables, which
// finds them in a stripped file too. It begins with the last function before them.
BuiltinRange find_builtins(const ElfFile& elf) {
  constexpr u64 kSmallest = 1 << 19;
  constexpr u64 kLargest = 32 << 20;
  const ElfFile::Section header = elf.segment(PT_GNU_EH_FRAME);
  BuiltinRange range;
  ByteReader table(header.bytes);
  table.skip(12);
  for (std::optional<u64> before; table.remaining() >= 8; table.skip(4)) {
    const u64 start = header.address + table.read<i32>();
    if (before && start > *before && start - *before > std::max(range.size, kSmallest) &&
        start - *before < kLargest)
      range = {*before, start - *before};
    before = start;
  }
  return range;
}

// Both the builtins and their copy start on a page.
void Builtins::look_for_copy(u64 page) {
  // A copy is there from the start, and most samples pass through it.
  constexpr std::size_t kMostPages = 8192;
  if (examined_pages_.size() == kMostPages) return;
  u8 content[kPageSize];
  if (!examined_pages_.insert(page).second || host_.memory().read(page, content) != kPageSize) return;
  const u64 first = (range_.start + kPageSize - 1) / kPageSize * kPageSize;
  const Bytes code = code_at(first);
  for (u64 offset = 0; offset + kPageSize <= code.size() && holds(first + offset); offset += kPageSize)
    if (std::memcmp(content, code.data() + offset, kPageSize) == 0) copy_bias_ = page - (first + offset);
}

std::optional<u64> Builtins::linked_address(u64 address) {
  if (host_.is_anonymous_code(address)) {
    if (!copy_bias_) look_for_copy(address / kPageSize * kPageSize);
    if (copy_bias_ && holds(address - *copy_bias_)) return address - *copy_bias_;
    return std::nullopt;
  }
  const auto linked = host_.linked_address(*mapped_.binary, address);
  return linked && holds(*linked) && host_.function_start(address) == 0 ? linked : std::nullopt;
}

}  // namespace rootward::v8
