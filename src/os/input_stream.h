// Sequential reading from a file, a pipe or memory, gzipped or not.
#pragma once

#include <functional>
#include <memory>

#include "os/file.h"

namespace rootward {

class InputStream {
 public:
  // "-" is standard input. Gzip is recognised by its content and decompressed.
  static Result<InputStream> open(const std::string& path);
  static InputStream from_memory(std::string bytes, std::string name = "memory");

  InputStream(InputStream&&) noexcept;
  InputStream& operator=(InputStream&&) noexcept;
  ~InputStream();

  // The unread bytes in the buffer: at least `size` of them, unless the input
  // ends first. They stay valid until the next peek() or skip().
  Bytes peek(std::size_t size) {
    if (end_ - start_ < size) fill(size);
    return {buffer_.get() + start_, end_ - start_};
  }

  // Drops bytes that peek() has shown.
  void consume(std::size_t size) { start_ += size; }

  // Drops bytes without reading them where it can. False if the input ends first.
  bool skip(u64 size);

  // For text: drops a byte order mark, and turns UTF-16 and UTF-32 into UTF-8. Call it first.
  void decode_text();

  // How many bytes have been consumed or skipped.
  u64 position() const { return delivered_ - (end_ - start_); }

  // The size of a plain file; of any other input, how much has been read of it, before decompression.
  u64 stored_size() const;

  // The path, or "standard input".
  const std::string& name() const { return name_; }

  // A descriptor for pread and mmap if the input is an uncompressed regular file, else -1.
  int plain_file() const;

  // Why the input ended early (a read error, damaged gzip), if it did.
  const std::optional<Error>& failure() const { return failure_; }

  // Readers that go through plain_file() call this themselves. `total` is 0 for a pipe.
  std::function<void(u64 done, u64 total)> on_progress;

 private:
  struct Source;
  struct FileSource;
  struct MemorySource;
  struct GzipSource;
  struct WideTextSource;

  InputStream(std::unique_ptr<Source> source, std::string name);
  template <class Decoder>
  void decode_with();
  void undo_gzip();
  void make_room(std::size_t size);
  void fill(std::size_t size);

  std::unique_ptr<Source> source_;
  std::unique_ptr<u8, void (*)(void*)> buffer_;
  std::size_t capacity_ = 0;
  std::size_t start_ = 0;
  std::size_t end_ = 0;
  u64 delivered_ = 0;
  bool ended_ = false;
  std::string name_;
  std::optional<Error> failure_;
};

}  // namespace rootward
