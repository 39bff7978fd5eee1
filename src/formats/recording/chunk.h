// The recording's container: a header, then checksummed, compressed chunks.
#pragma once

#include "base/input_stream.h"

namespace rootward::recording {

constexpr std::string_view kMagic = "ROOTWARD";
constexpr u32 kVersion = 1;

enum class ChunkKind : u32 { definitions = 1, samples = 2, facts = 3 };

// Bits that the file adds to a sample's flags.
constexpr u8 kHasCount = 0x40;
constexpr u8 kHasDuration = 0x80;

std::string file_header();
std::string make_chunk(ChunkKind kind, std::string_view content);

class ChunkReader {
 public:
  explicit ChunkReader(InputStream& input) : input_(input) {}

  Result<> read_file_header();

  // Steps to the next intact chunk, over any damage. False at the end of the input.
  bool next();

  ChunkKind kind() const { return kind_; }
  const std::string& content() const { return content_; }
  u64 damaged_places() const { return damaged_places_; }

 private:
  enum class Outcome : u8 { intact, damaged, end };

  Outcome read_chunk();
  void skip_to_marker();

  InputStream& input_;
  ChunkKind kind_{};
  std::string content_;
  u64 damaged_places_ = 0;
};

}  // namespace rootward::recording
