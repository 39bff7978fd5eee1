#include "binary/decompress.h"

#include <libdeflate.h>
#include <lzma.h>
#include <sys/mman.h>
#include <zstd.h>

#include <algorithm>
#include <new>

#include "base/limits.h"

namespace rootward {
namespace {

// Deflate cannot do better than 1,032 to 1, and real sections come nowhere near it.
constexpr u64 kLargestRatio = 1032;

// Faulting a large buffer in by small pages takes a third as long as inflating into it.
void ask_for_huge_pages(u8* start, u64 size) {
  constexpr u64 kHugePage = 2 << 20;
  const u64 skipped = -reinterpret_cast<u64>(start) % kHugePage;
  if (size >= skipped + kHugePage)
    ::madvise(start + skipped, (size - skipped) / kHugePage * kHugePage, MADV_HUGEPAGE);
}

bool inflate_exactly(Bytes input, std::span<u8> output) {
  libdeflate_decompressor* inflater = libdeflate_alloc_decompressor();
  if (inflater == nullptr) return false;
  const libdeflate_result result =
      libdeflate_zlib_decompress(inflater, input.data(), input.size(), output.data(), output.size(), nullptr);
  libdeflate_free_decompressor(inflater);
  return result == LIBDEFLATE_SUCCESS;
}

}  // namespace

std::unique_ptr<u8[]> decompress_section(SectionCompression format, Bytes input, u64 size) {
  if (size / kLargestRatio > input.size()) return nullptr;
  std::unique_ptr<u8[]> output(new (std::nothrow) u8[size + 1]);
  if (!output) return nullptr;
  ask_for_huge_pages(output.get(), size);
  output[size] = 0;
  const bool whole = format == SectionCompression::zlib
                         ? inflate_exactly(input, {output.get(), size})
                         : ZSTD_decompress(output.get(), size, input.data(), input.size()) == size;
  return whole ? std::move(output) : nullptr;
}

std::optional<std::string> decompress_xz(Bytes input) {
  constexpr u64 kMemoryLimit = limits::kLargestMiniDebugInfo;
  lzma_stream stream = LZMA_STREAM_INIT;
  lzma_ret status = lzma_stream_decoder(&stream, kMemoryLimit, 0);
  stream.next_in = input.data();
  stream.avail_in = input.size();
  std::string output;
  while (status == LZMA_OK && output.size() < kMemoryLimit) {
    output.resize(std::max<std::size_t>(output.size() * 2, 65536));
    stream.next_out = reinterpret_cast<u8*>(output.data()) + stream.total_out;
    stream.avail_out = output.size() - stream.total_out;
    status = lzma_code(&stream, LZMA_FINISH);
    if (status == LZMA_OK && stream.avail_out != 0) break;
  }
  output.resize(stream.total_out);
  lzma_end(&stream);
  if (status != LZMA_STREAM_END) return std::nullopt;
  return output;
}

bool decompress_lzma(const LzmaParameters& parameters, Bytes input, std::span<u8> output) {
  lzma_options_lzma options{};
  options.dict_size = std::max<u32>(LZMA_DICT_SIZE_MIN, static_cast<u32>(output.size()));
  options.lc = parameters.literal_context_bits;
  options.lp = parameters.literal_position_bits;
  options.pb = parameters.position_bits;
  const lzma_filter filters[] = {{LZMA_FILTER_LZMA1, &options}, {LZMA_VLI_UNKNOWN, nullptr}};
  lzma_stream stream = LZMA_STREAM_INIT;
  lzma_ret status = lzma_raw_decoder(&stream, filters);
  stream.next_in = input.data();
  stream.avail_in = input.size();
  stream.next_out = output.data();
  stream.avail_out = output.size();
  while (status == LZMA_OK && stream.avail_out != 0) status = lzma_code(&stream, LZMA_RUN);
  const bool is_full = stream.avail_out == 0;
  lzma_end(&stream);
  return is_full;
}

}  // namespace rootward
