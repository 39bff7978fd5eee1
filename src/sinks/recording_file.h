// The file behind a live recording.
#pragma once

#include <memory>

#include "os/file.h"

namespace rootward {

// It is written in place, so that a killed recorder leaves it readable. Only one recorder at a time
// can have a path.
class RecordingFile {
 public:
  // "-" is standard output. Nothing that exists is touched before publish().
  static Result<std::unique_ptr<RecordingFile>> create(const std::string& path);

  // `path` if nothing is there, or else the first of PATH.1, PATH.2 and so on that is free.
  static std::string unused_path(const std::string& path);

  RecordingFile(const RecordingFile&) = delete;
  ~RecordingFile();

  // Puts the file in its place, keeping an existing one as PATH.old.
  Result<> publish();

  Result<> append(std::string_view bytes);

  // False for a pipe or a device.
  bool can_be_cut() const { return can_be_cut_; }
  Result<> cut_to(u64 size);

  const std::string& path() const { return path_; }
  u64 size() const { return size_; }

 private:
  RecordingFile() = default;
  Result<> claim_path();
  Result<> restore_if_deleted();

  std::string path_;
  std::string temporary_path_;
  UniqueFd file_;
  u64 size_ = 0;
  bool can_be_cut_ = false;
};

}  // namespace rootward
