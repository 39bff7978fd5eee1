// A file mapped into memory that someone else may overwrite or truncate at any time.
#pragma once

#include <atomic>
#include <memory>

#include "os/file.h"

namespace rootward {

// Opens without blocking, and without touching a device or a FIFO. An invalid
// descriptor, with errno set, if it cannot or the file is not a regular one.
UniqueFd open_regular_file(const std::string& path, int extra_flags = 0);

// `path` without links and dots, or as it is if it leads nowhere.
std::string real_path(const std::string& path);

// Holds no descriptor. Pages that a truncation took away read as zeros instead
// of raising SIGBUS.
class MappedFile {
 public:
  // The byte of an ELF header's padding that tells of truncations.
  static constexpr std::size_t kCanaryOffset = 15;

  static Result<std::unique_ptr<MappedFile>> map(int fd, const std::string& path);
  MappedFile(const MappedFile&) = delete;
  ~MappedFile();

  // The file, but for the byte at kCanaryOffset.
  Bytes bytes() const { return bytes_; }

  // Lets go of the pages of a part that is not to be read again soon.
  void release(Bytes part) const;

  // Tells of a truncation at once, and of a write without one within a clock tick.
  bool changed() const;

 private:
  struct Guard;

  MappedFile() = default;

  Bytes bytes_;
  Guard* guard_ = nullptr;
  u8 canary_ = 0;
  std::string path_;
  u64 device_ = 0;
  u64 inode_ = 0;
  u64 modified_ = 0;
  mutable std::atomic<u64> checked_at_ = 0;
};

}  // namespace rootward
