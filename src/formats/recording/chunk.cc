#include "formats/recording/chunk.h"

#include <fmt/core.h>
#include <libdeflate.h>
#include <zstd.h>

#include <bit>

namespace rootward::recording {
namespace {

static_assert(std::endian::native == std::endian::little);

constexpr std::string_view kMarker = "\x89RWC";
constexpr u32 kLargestContent = 1U << 30;

struct ChunkHeader {
  u32 marker;
  ChunkKind kind;
  u32 stored_size;
  u32 content_size;
  u32 stored_checksum;
  u32 header_checksum;  // Of the fields above, so that a damaged size is never believed.
};

u32 checksum_of(const ChunkHeader& header) {
  return libdeflate_crc32(0, &header, offsetof(ChunkHeader, header_checksum));
}

}  // namespace

std::string file_header() {
  std::string header(kMagic);
  append_raw(header, kVersion);
  return header;
}

std::string make_chunk(ChunkKind kind, std::string_view content) {
  std::string chunk(sizeof(ChunkHeader) + ZSTD_compressBound(content.size()), '\0');
  char* stored = chunk.data() + sizeof(ChunkHeader);
  const std::size_t size =
      ZSTD_compress(stored, chunk.size() - sizeof(ChunkHeader), content.data(), content.size(), 3);
  // With room for the worst case, only memory can run out.
  if (ZSTD_isError(size) != 0) throw std::bad_alloc();
  ChunkHeader header{load<u32>(kMarker.data()), kind, static_cast<u32>(size),
                     static_cast<u32>(content.size()), libdeflate_crc32(0, stored, size)};
  header.header_checksum = checksum_of(header);
  std::memcpy(chunk.data(), &header, sizeof header);
  chunk.resize(sizeof header + size);
  return chunk;
}

Result<> ChunkReader::read_file_header() {
  constexpr std::size_t kSize = kMagic.size() + sizeof kVersion;
  const Bytes header = input_.peek(kSize);
  if (header.size() < kSize || !as_text(header).starts_with(kMagic))
    return Error{input_.name() + " ends inside a recording's header",
                 "Copy the file again, or record again."};
  if (const auto version = load<u32>(header.data() + kMagic.size()); version == 0 || version > kVersion)
    return Error{
        fmt::format("{} is a recording of format version {}, and this rootward reads up to version {}",
                    input_.name(), version, kVersion),
        "Open it with a newer rootward."};
  input_.consume(kSize);
  return {};
}

bool ChunkReader::next() {
  Outcome outcome = read_chunk();
  if (outcome == Outcome::damaged) ++damaged_places_;
  for (; outcome == Outcome::damaged; outcome = read_chunk()) skip_to_marker();
  return outcome == Outcome::intact;
}

ChunkReader::Outcome ChunkReader::read_chunk() {
  Bytes bytes = input_.peek(sizeof(ChunkHeader));
  if (bytes.size() < sizeof(ChunkHeader)) return Outcome::end;
  const auto header = load<ChunkHeader>(bytes.data());
  if (header.header_checksum != checksum_of(header) || header.content_size > kLargestContent ||
      header.stored_size > ZSTD_compressBound(header.content_size))
    return Outcome::damaged;
  const std::size_t size = sizeof header + header.stored_size;
  bytes = input_.peek(size);
  if (bytes.size() < size) return Outcome::end;
  const Bytes stored = bytes.subspan(sizeof header, header.stored_size);
  if (libdeflate_crc32(0, stored.data(), stored.size()) != header.stored_checksum ||
      ZSTD_getFrameContentSize(stored.data(), stored.size()) != header.content_size)
    return Outcome::damaged;
  content_.resize(header.content_size);
  if (ZSTD_decompress(content_.data(), content_.size(), stored.data(), stored.size()) != content_.size())
    return Outcome::damaged;
  kind_ = header.kind;
  input_.consume(size);
  return Outcome::intact;
}

void ChunkReader::skip_to_marker() {
  input_.consume(1);
  for (;;) {
    const std::string_view text = as_text(input_.peek(sizeof(ChunkHeader)));
    if (text.size() < sizeof(ChunkHeader)) return;
    if (const std::size_t found = text.find(kMarker); found != std::string_view::npos)
      return input_.consume(found);
    input_.consume(text.size() - kMarker.size() + 1);
  }
}

}  // namespace rootward::recording
