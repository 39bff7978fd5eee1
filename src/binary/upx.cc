// A packed program is laid out like this, where each part of the original is a run of blocks:
//
//   ELF headers, "UPX!" header, the original's headers and segments, the unpacking code,
//   what lay between and behind the segments, a block that marks the end
#include "binary/upx.h"

#include <elf.h>

#include "base/byte_reader.h"
#include "base/limits.h"
#include "binary/decompress.h"
#include "binary/nrv.h"

namespace rootward {
namespace {

constexpr std::string_view kUpxMagic = "UPX!";
constexpr u64 kLargestUnpacked = 2 * limits::kGiB;

struct UpxBlock {
  explicit UpxBlock(ByteReader& reader)
      : size(reader.read<u32>()),
        stored_size(reader.read<u32>()),
        method(reader.read<u8>()),
        filter(reader.read<u8>()),
        marker(static_cast<u8>(reader.read<u16>())),
        stored(size != 0 ? reader.take(stored_size) : Bytes{}) {}

  bool holds_data() const { return !stored.empty() && stored_size <= size; }
  bool marks_end() const { return size == 0 && stored_size == load<u32>(kUpxMagic.data()); }

  u32 size;
  u32 stored_size;
  u8 method;
  u8 filter;
  u8 marker;  // The first byte of each operand that the x86 filter has changed.
  Bytes stored;
};

// To pack better, the targets of calls and jumps were made absolute and big-endian.
void restore_x86_branches(std::span<u8> code, u8 marker, bool has_conditional_jumps) {
  for (std::size_t at = 0, last_end = 0; at + 5 < code.size(); ++at) {
    const bool is_conditional =
        has_conditional_jumps && at != last_end && code[at - 1] == 0x0f && (code[at] & 0xf0) == 0x80;
    if ((code[at] != 0xe8 && code[at] != 0xe9 && !is_conditional) || code[at + 1] != marker) continue;
    const u32 distance = (__builtin_bswap32(load<u32>(&code[at + 1])) & 0xffffff) - static_cast<u32>(at + 1);
    std::memcpy(&code[at + 1], &distance, sizeof distance);
    at += sizeof distance;
    last_end = at + 1;
  }
}

void restore_aarch64_branches(std::span<u8> code) {
  constexpr u32 kTarget = 0x03ffffff;
  for (std::size_t at = 0; at + 4 < code.size(); at += 4) {
    u32 word = load<u32>(&code[at]);
    if ((word & 0x7c000000) != 0x14000000) continue;
    word = (word & ~kTarget) | ((word - static_cast<u32>(at / 4)) & kTarget);
    std::memcpy(&code[at], &word, sizeof word);
  }
}

bool undo_upx_filter(const UpxBlock& block, std::span<u8> output) {
  switch (block.filter) {
    case 0: return true;
    case 0x46:
    case 0x49: restore_x86_branches(output, block.marker, block.filter == 0x49); return true;
    case 0x52: restore_aarch64_branches(output); return true;
    default: return false;
  }
}

bool decompress_upx_block(const UpxBlock& block, std::span<u8> output) {
  const Bytes stored = block.stored;
  switch (block.method) {
    case 2: return decompress_nrv(Nrv::b, stored, output);
    case 5: return decompress_nrv(Nrv::d, stored, output);
    case 8: return decompress_nrv(Nrv::e, stored, output);
    case 14:
      return stored.size() > 2 &&
             decompress_lzma({stored[1] & 15U, stored[1] / 16U, stored[0] & 7U}, stored.subspan(2), output);
    default: return false;
  }
}

// Reads blocks until they have filled `output`.
bool unpack_upx_blocks(ByteReader& reader, std::span<u8> output) {
  while (!output.empty()) {
    const UpxBlock block(reader);
    if (!block.holds_data() || block.size > output.size()) return false;
    const std::span<u8> part = output.first(block.size);
    if (block.stored_size == block.size)
      std::memcpy(part.data(), block.stored.data(), part.size());
    else if (!decompress_upx_block(block, part) || !undo_upx_filter(block, part))
      return false;
    output = output.subspan(block.size);
  }
  return true;
}

// Versions pad the unpacking code differently, so its end is found by what follows: blocks that hold `size`
// bytes in all, and then the last.
bool skip_upx_code(ByteReader& reader, u64 size) {
  for (u64 steps_left = 1 << 20; !reader.at_end() && steps_left > 0; reader.skip(1), --steps_left) {
    ByteReader ahead = reader;
    u64 total = 0;
    UpxBlock block(ahead);
    for (; block.holds_data() && steps_left > 1; block = UpxBlock(ahead), --steps_left) total += block.size;
    if (block.marks_end() && total == size) return true;
  }
  return false;
}

bool unpack_upx_parts(ByteReader& reader, std::span<u8> original) {
  const u64 header_size = ByteReader(reader).read<u32>();
  if (header_size > original.size() || !unpack_upx_blocks(reader, original.first(header_size))) return false;
  const auto headers = ElfFile::from_memory(std::string(as_text(original.first(header_size))), "");
  if (!headers) return false;

  std::vector<std::span<u8>> gaps;
  u64 gap_size = 0;
  u64 done = header_size;
  const auto leave_gap = [&](u64 end) {
    gaps.push_back(original.subspan(done, end - done));
    gap_size += end - std::exchange(done, end);
  };
  for (const ElfFile::ProgramHeader& segment : (*headers)->program_headers()) {
    if (segment.type != PT_LOAD || segment.file_size == 0) continue;
    if (segment.offset > original.size() || segment.file_size > original.size() - segment.offset)
      return false;
    // Only the first segment begins with what has been unpacked already.
    const u64 start = segment.offset == 0 ? header_size : segment.offset;
    const u64 end = segment.offset + segment.file_size;
    if (start < done || end < start) return false;
    leave_gap(start);
    if (!unpack_upx_blocks(reader, original.subspan(start, end - start))) return false;
    done = end;
  }
  leave_gap(original.size());
  if (!skip_upx_code(reader, gap_size)) return false;
  for (const std::span<u8> gap : gaps)
    if (!unpack_upx_blocks(reader, gap)) return false;
  return true;
}

}  // namespace

std::unique_ptr<ElfFile> unpack_upx(const ElfFile& packed) {
  constexpr std::size_t kFarthestHeader = 1024;
  const std::size_t magic = as_text(packed.image()).substr(0, kFarthestHeader).find(kUpxMagic);
  if (magic == std::string_view::npos || packed.arch() == Arch::other) return nullptr;
  ByteReader reader(packed.image().subspan(magic));
  reader.skip(12);
  const u64 size = reader.read<u32>();
  reader.skip(4);
  if (size > std::min(kLargestUnpacked, limits::most_for(packed.image().size(), limits::kMemoryPerByte)))
    return nullptr;
  std::string original(size, '\0');
  if (!unpack_upx_parts(reader, {reinterpret_cast<u8*>(original.data()), original.size()})) return nullptr;
  auto elf = ElfFile::from_memory(std::move(original), packed.path());
  return elf ? std::move(*elf) : nullptr;
}

}  // namespace rootward
