#include "formats/recording/chunk.h"

#include <fmt/core.h>
#include <libdeflate.h>
#include <zstd.h>

#include <bit>

#include "base/text.h"

namespace rootward::recording {
namespace {

static_assert(std::endian::native == std::endian::little);

constexpr std::string_view kMarker = "\x89RWC";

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
  // Setting up a context takes longer than compressing a live recording's chunk.
  thread_local const std::unique_ptr<ZSTD_CCtx, decltype(&ZSTD_freeCCtx)> kContext(ZSTD_createCCtx(),
                                                                                   ZSTD_freeCCtx);
  if (kContext == nullptr) throw std::bad_alloc();
  const std::size_t size = ZSTD_compressCCtx(kContext.get(), stored, chunk.size() - sizeof(ChunkHeader),
                                             content.data(), content.size(), 3);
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
  version_ = load<u32>(header.data() + kMagic.size());
  if (version_ == 0 || version_ > kVersion)
    return Error{
        fmt::format("{} is a recording of format version {}, and this rootward reads up to version {}",
                    input_.name(), version_, kVersion),
        "Open it with a newer rootward."};
  input_.consume(kSize);
  return {};
}

// A chunk that runs past the end was cut off, unless an intact one starts inside it.
bool ChunkReader::next() {
  Outcome outcome = read_chunk();
  const Outcome first = outcome;
  for (; outcome == Outcome::damaged || outcome == Outcome::cut; outcome = read_chunk()) skip_to_marker();
  if (first == Outcome::damaged || (first == Outcome::cut && outcome == Outcome::intact)) ++damaged_places_;
  return outcome == Outcome::intact;
}

ChunkReader::Outcome ChunkReader::read_chunk() {
  Bytes bytes = input_.peek(sizeof(ChunkHeader));
  if (bytes.size() < sizeof(ChunkHeader)) return Outcome::end;
  const auto header = load<ChunkHeader>(bytes.data());
  if (header.header_checksum != checksum_of(header) ||
      header.stored_size > ZSTD_compressBound(header.content_size))
    return Outcome::damaged;
  if (header.content_size > limits::kLargestChunk)
    limits::refuse("a chunk", format_size(limits::kLargestChunk),
                   "No rootward writes such a file. Record again.");
  const std::size_t size = sizeof header + header.stored_size;
  bytes = input_.peek(0).size() >= size ? input_.peek(0) : expansion_.peek(input_, size);
  if (bytes.size() < size) return Outcome::cut;
  const Bytes stored = bytes.subspan(sizeof header, header.stored_size);
  if (libdeflate_crc32(0, stored.data(), stored.size()) != header.stored_checksum ||
      !unpack(stored, header.content_size)) {
    // Headers that each claim the rest of the file would take quadratic time.
    checked_in_vain_ += size;
    if (checked_in_vain_ > 8 * (input_.position() + size)) input_.consume(size - 1);
    return Outcome::damaged;
  }
  kind_ = header.kind;
  checksum_ = header.stored_checksum;
  input_.consume(size);
  return Outcome::intact;
}

bool ChunkReader::unpack(Bytes stored, std::size_t size) {
  if (ZSTD_getFrameContentSize(stored.data(), stored.size()) != size) return false;
  expansion_.release(content_.size());
  expansion_.keep(size);
  expansion_.unpack(size);
  if (size > content_.capacity()) std::string().swap(content_);  // Growing would double it.
  content_.resize(size);
  return ZSTD_decompress(content_.data(), size, stored.data(), stored.size()) == size;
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
