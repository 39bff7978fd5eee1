// File descriptors, and whole reads and writes on them.
#pragma once

#include "base/bytes.h"
#include "base/result.h"

namespace rootward {

class UniqueFd {
 public:
  UniqueFd() = default;
  explicit UniqueFd(int fd) : fd_(fd) {}
  UniqueFd(UniqueFd&& other) noexcept : fd_(other.release()) {}
  UniqueFd& operator=(UniqueFd&& other) noexcept {
    reset(other.release());
    return *this;
  }
  ~UniqueFd() { reset(); }

  explicit operator bool() const { return fd_ >= 0; }
  int get() const { return fd_; }
  int release() { return std::exchange(fd_, -1); }
  void reset(int fd = -1);

 private:
  int fd_ = -1;
};

Result<UniqueFd> open_for_reading(const std::string& path);

// Reads to the end, so it suits /proc and /sys too.
Result<std::string> read_file(const std::string& path);

inline std::string read_file_or_empty(const std::string& path) {
  Result<std::string> content = read_file(path);
  return content ? std::move(*content) : "";
}

// Returns 0, or the errno of the write that failed.
[[nodiscard]] int write_all(int fd, std::string_view bytes);

// What to do about errno value `code` when a file cannot be created or written.
std::string remedy_for_writing(int code);

// Under sudo, gives a file that we created to the user who called sudo.
void give_to_sudo_caller(int fd);

// The part of `path` after its last slash.
std::string_view base_name(std::string_view path);

}  // namespace rootward
