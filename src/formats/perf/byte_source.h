// The bytes that records are read from: a part of a file, or a stream.
#pragma once

#include <vector>

#include "os/input_stream.h"

namespace rootward::perf {

// As many of the `size` bytes at `offset` as the file has.
std::string read_at(int file, u64 offset, u64 size);
std::size_t read_at(int file, u64 offset, std::span<u8> into);

u64 size_of_file(int file);

// Copies the rest of `input` to a temporary file that has no name.
Result<UniqueFd> spool(InputStream& input);

// In a file, what is skipped is not read: most of a file of stack dumps is padding.
class ByteSource {
 public:
  ByteSource(int file, u64 begin, u64 end) : file_(file), position_(begin), end_(end) {}
  explicit ByteSource(InputStream& stream) : stream_(&stream), position_(stream.position()) {}

  // At least `size` bytes unless the source ends first, valid until the next peek() or skip().
  Bytes peek(std::size_t size) {
    if (window_.size() < size) fill(size);
    return window_;
  }

  // Drops bytes that peek() has shown, and leaves them valid.
  void consume(std::size_t size) {
    window_ = window_.subspan(size);
    position_ += size;
  }

  // False if the source ends first.
  bool skip(u64 size);

  u64 position() const { return position_; }
  int file() const { return file_; }  // -1 for a stream.

 private:
  void fill(std::size_t size);

  InputStream* stream_ = nullptr;
  int file_ = -1;
  u64 position_ = 0;
  u64 end_ = 0;
  Bytes window_;
  std::vector<u8> buffer_;
  std::size_t read_ahead_ = 0;
};

}  // namespace rootward::perf
