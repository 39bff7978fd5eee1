// The targets that read a profile. The low four bits of the choice pick the output.
#include <libdeflate.h>
#include <zstd.h>

#include "formats/branch_text/reader.h"
#include "formats/perf/file_header.h"
#include "formats/pprof/readers.h"
#include "formats/recording/chunk.h"
#include "formats/recording/recording.h"
#include "formats/text/folded_reader.h"
#include "formats/text/script_reader.h"
#include "input/read_profile.h"
#include "target.h"

namespace rootward::fuzz {
namespace {

// As the program does: the format is told by the content.
void read_as_file(Bytes content, const ReadOptions& options, CheckedSamples& read) {
  const UniqueFd file = memory_file(content);
  seal(path_of(file));
  const Result<> result = read_profile(path_of(file), options, read.profile, read);
  require(result || !result.error().message.empty(), "a refusal gives its reason");
}

std::string gzipped(Bytes content) {
  static libdeflate_compressor* const compressor = libdeflate_alloc_compressor(1);
  std::string packed(libdeflate_gzip_compress_bound(compressor, content.size()), '\0');
  packed.resize(
      libdeflate_gzip_compress(compressor, content.data(), content.size(), packed.data(), packed.size()));
  return packed;
}

// Puts what follows a pipe's header records into compressed records, as `perf record -z` does.
std::string with_compressed_records(Bytes pipe) {
  constexpr std::size_t kPiece = 200;
  std::size_t start = perf::kPipeHeaderSize;
  while (start + perf::kRecordHeaderSize <= pipe.size()) {
    const perf::RecordHeader header = perf::parse_header(pipe.data() + start);
    if (header.type < perf::kFirstToolRecord || header.size == 0) break;
    start = std::min(pipe.size(), start + header.size);
  }
  std::string file(as_text(pipe.first(start)));
  std::string packed(ZSTD_compressBound(pipe.size()), '\0');
  packed.resize(ZSTD_compress(packed.data(), packed.size(), pipe.data() + start, pipe.size() - start, 1));
  for (std::size_t at = 0; at < packed.size(); at += kPiece) {
    const std::string piece = packed.substr(at, kPiece);
    const auto size = static_cast<u16>(perf::kRecordHeaderSize + piece.size());
    append_raw(file, perf::RecordHeader{perf::kCompressedRecord, 0, size});
    file += piece;
  }
  return file;
}

}  // namespace

void fuzz_perf_data(const Input& input) {
  if (!perf::has_magic(input.data)) return;
  const bool is_pipe = input.data.size() >= perf::kPipeHeaderSize && perf::is_pipe_mode(input.data);
  std::string file =
      is_pipe && input.has(4) ? with_compressed_records(input.data) : std::string(as_text(input.data));
  // Gzip makes a stream of it. One that is not in pipe mode is copied to disk, which is slow.
  if (input.has(5) && (is_pipe || input.has(4))) file = gzipped(as_bytes(file));
  const ReadOptions options{.branches = {.stitch_lbr = input.has(6), .branch_stack = input.has(7)}};
  CheckedSamples read;
  read_as_file(as_bytes(file), options, read);
  read.show(input.choice);
}

void fuzz_text(const Input& input) {
  constexpr decltype(&read_script) kReaders[] = {nullptr, read_script, read_folded, read_branch_text};
  CheckedSamples read;
  if (const auto reader = kReaders[input.choice >> 4 & 3]) {
    InputStream stream = InputStream::from_memory(std::string(as_text(input.data)));
    static_cast<void>(reader(stream, read.profile, read));
  } else if (input.has(6)) {
    const std::string packed = gzipped(input.data);
    read_as_file(as_bytes(packed).first(input.has(7) ? packed.size() * 3 / 4 : packed.size()), {}, read);
  } else {
    read_as_file(input.data, {}, read);
  }
  read.show(input.choice);
}

void fuzz_pprof(const Input& input) {
  CheckedSamples read;
  InputStream stream = InputStream::from_memory(std::string(as_text(input.data)));
  const auto reader = is_legacy_pprof(input.data) ? read_legacy_pprof : read_pprof;
  if (input.has(4) && is_pprof(input.data))
    read_as_file(as_bytes(gzipped(input.data)), {}, read);
  else
    static_cast<void>(reader(stream, read.profile, read));
  read.show(input.choice);
}

// Each piece is a chunk's kind and content, and gets valid checksums. The kind's upper bits damage it.
void fuzz_recording(const Input& input) {
  std::string file(recording::kMagic);
  append_raw(file, input.has(7) ? u32{1} : recording::kVersion);
  for (const std::vector<u8>& piece : input.pieces()) {
    if (piece.empty()) continue;
    const std::string_view content = as_text(piece).substr(1);
    std::string chunk = recording::make_chunk(static_cast<recording::ChunkKind>(piece[0] & 7), content);
    const std::size_t place = (piece[0] >> 3 & 7) * chunk.size() / 8;
    if (piece[0] >> 6 == 1) chunk[place] ^= 1;
    if (piece[0] >> 6 == 2) chunk.resize(place);
    file += piece[0] >> 6 == 3 ? content : chunk;
  }
  InputStream stream = InputStream::from_memory(std::move(file));
  CheckedSamples read;
  require(!!read_recording(stream, read.profile, read), "a recording with a header opens");
  read.show(input.choice);
}

}  // namespace rootward::fuzz
