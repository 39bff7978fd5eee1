// The recording's container: a header, then checksummed, compressed chunks.
#pragma once

#include "formats/expansion.h"

namespace rootward::recording {

constexpr std::string_view kMagic = "ROOTWARD";
constexpr u32 kVersion = 2;

enum class ChunkKind : u32 { definitions = 1, samples = 2, facts = 3, sizes = 4 };

// Bits that the file adds to a sample's flags.
constexpr u64 kHasCount = 0x40;
constexpr u64 kHasDuration = 0x80;
constexpr u64 kHasLabels = 0x100;

std::string file_header();
std::string make_chunk(ChunkKind kind, std::string_view content);

class ChunkReader {
 public:
  ChunkReader(InputStream& input, Expansion& expansion) : input_(input), expansion_(expansion) {}

  Result<> read_file_header();

  // Steps to the next intact chunk, over any damage. False at the end of the input.
  bool next();

  u32 version() const { return version_; }
  ChunkKind kind() const { return kind_; }
  const std::string& content() const { return content_; }
  u32 checksum() const { return checksum_; }
  u64 damaged_places() const { return damaged_places_; }

 private:
  enum class Outcome : u8 { intact, damaged, cut, end };

  Outcome read_chunk();
  bool unpack(Bytes stored, std::size_t size);
  void skip_to_marker();

  InputStream& input_;
  Expansion& expansion_;
  u32 version_ = 0;
  ChunkKind kind_{};
  u32 checksum_ = 0;
  std::string content_;
  u64 damaged_places_ = 0;
  u64 checked_in_vain_ = 0;  // In bytes.
};

}  // namespace rootward::recording
