// A buffered output that appears whole or not at all.
#pragma once

#include <vector>

#include "os/file.h"

namespace rootward {

// Fails if `path` is the same regular file as one of `inputs`. In either, "-" is the standard stream.
Result<> refuse_input_as_output(const std::string& path, const std::vector<std::string>& inputs);

// Writes to a temporary file that commit() renames into place. "-" is standard
// output; it, devices and pipes are written directly.
class OutputFile {
 public:
  // Refuses a path that is the same file as one of `inputs`.
  static Result<OutputFile> create(const std::string& path, const std::vector<std::string>& inputs = {},
                                   unsigned mode = 0666);

  OutputFile(OutputFile&&) = default;
  ~OutputFile();

  // A failure is kept for commit() to report.
  void write(std::string_view bytes) {
    buffer_.append(bytes);
    if (buffer_.size() >= kBufferSize) flush();
  }
  void flush();
  Result<> commit();

  u64 size() const { return flushed_ + buffer_.size(); }
  bool is_terminal() const;

 private:
  static constexpr std::size_t kBufferSize = 1 << 17;

  OutputFile() = default;
  void open_temporary(unsigned mode);
  int put_in_place();

  UniqueFd fd_;
  std::string path_;
  std::string temporary_path_;  // Empty when writing directly.
  bool has_name_ = false;
  std::string buffer_;
  u64 flushed_ = 0;
  int failure_ = 0;
};

}  // namespace rootward
