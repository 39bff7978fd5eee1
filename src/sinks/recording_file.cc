#include "sinks/recording_file.h"

#include <fcntl.h>
#include <sys/sendfile.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <cstdio>

#include "formats/recording/chunk.h"
#include "os/file_lock.h"

namespace rootward {
namespace {

// Of the file until it is published. All recorders use the same name, so that only one can have it.
constexpr const char* kUnpublishedSuffix = ".starting";

// Such a link belongs to the system, and must not be moved aside even if it leads to a regular file.
bool names_descriptor(const std::string& path) {
  return path.starts_with("/dev/std") || path.starts_with("/dev/fd/") || path.starts_with("/proc/self/fd/");
}

bool is_file_at(int fd, const std::string& path) {
  struct stat opened {};
  struct stat named {};
  return ::fstat(fd, &opened) == 0 && ::lstat(path.c_str(), &named) == 0 && opened.st_dev == named.st_dev &&
         opened.st_ino == named.st_ino;
}

// Creates and locks the unpublished file for `path`. One that a killed recorder left is removed.
Result<UniqueFd> create_unpublished(const std::string& path) {
  const std::string name = path + kUnpublishedSuffix;
  constexpr int kMostAttempts = 8;
  for (int attempt = 0; attempt < kMostAttempts; ++attempt) {
    UniqueFd file(::open(name.c_str(), O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0600));
    const bool existed = !file && errno == EEXIST;
    if (existed) file.reset(::open(name.c_str(), O_RDWR | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC));
    if (!file && existed && errno == ENOENT) continue;
    if (!file)
      return system_error("cannot write " + (existed ? name : path), errno, remedy_for_writing(errno));
    if (!lock_for_recording(file.get())) break;
    if (!is_file_at(file.get(), name)) continue;
    if (!existed) return file;
    ::unlink(name.c_str());
  }
  return being_recorded(path);
}

}  // namespace

std::string RecordingFile::unused_path(const std::string& path) {
  const auto exists = [](const std::string& name) {
    struct stat status {};
    return ::lstat(name.c_str(), &status) == 0;
  };
  std::string candidate = path;
  for (u64 number = 1; exists(candidate + kUnpublishedSuffix) || exists(candidate); ++number)
    candidate = path + "." + std::to_string(number);
  return candidate;
}

Result<> RecordingFile::claim_path() {
  RW_ASSIGN(file_, create_unpublished(path_));
  temporary_path_ = path_ + kUnpublishedSuffix;
  can_be_cut_ = true;
  give_to_sudo_caller(file_.get());
  RW_TRY(refuse_if_being_recorded(path_));
  return refuse_if_being_recorded(path_ + ".old");
}

Result<std::unique_ptr<RecordingFile>> RecordingFile::create(const std::string& path) {
  std::unique_ptr<RecordingFile> made(new RecordingFile);
  made->path_ = path;
  if (path == "-") {
    if (::isatty(STDOUT_FILENO) == 1)
      return usage_error("a recording is not for a terminal",
                         "Redirect standard output, or name a file with -o.");
    made->file_.reset(::fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, 0));
  } else if (struct stat status{};
             ::stat(path.c_str(), &status) == 0 && (!S_ISREG(status.st_mode) || names_descriptor(path))) {
    made->file_.reset(::open(path.c_str(), O_WRONLY | O_APPEND | O_CLOEXEC));
  } else {
    RW_TRY(made->claim_path());
  }
  if (!made->file_) return system_error("cannot write " + path, errno, remedy_for_writing(errno));
  RW_TRY(made->append(recording::file_header()));
  return made;
}

RecordingFile::~RecordingFile() {
  if (!temporary_path_.empty()) ::unlink(temporary_path_.c_str());
}

Result<> RecordingFile::publish() {
  if (temporary_path_.empty()) return {};
  // If this fails the recording goes on under its temporary name, which the error gives.
  const std::string temporary = std::exchange(temporary_path_, {});
  if ((::rename(path_.c_str(), (path_ + ".old").c_str()) != 0 && errno != ENOENT) ||
      ::rename(temporary.c_str(), path_.c_str()) != 0)
    return system_error("cannot keep the existing " + path_ + " as " + path_ + ".old", errno,
                        "The new recording is in " + temporary + ".");
  return {};
}

Result<> RecordingFile::cut_to(u64 size) {
  if (::ftruncate(file_.get(), static_cast<off_t>(size)) != 0 || ::lseek(file_.get(), 0, SEEK_END) < 0)
    return system_error("cannot write " + path_, errno, remedy_for_writing(errno));
  size_ = size;
  return {};
}

Result<> RecordingFile::append(std::string_view bytes) {
  if (const int code = write_all(file_.get(), bytes); code != 0)
    return system_error("cannot write " + path_, code, remedy_for_writing(code));
  size_ += bytes.size();
  return can_be_cut_ ? restore_if_deleted() : Result<>{};
}

// The recorded command may be one that cleans its folder.
Result<> RecordingFile::restore_if_deleted() {
  if (struct stat status{}; ::fstat(file_.get(), &status) != 0 || status.st_nlink > 0) return {};
  const bool was_published = temporary_path_.empty();
  temporary_path_.clear();
  const UniqueFd deleted = std::move(file_);
  RW_TRY(claim_path());
  for (off_t copied = 0; static_cast<u64>(copied) < size_;)
    if (::sendfile(file_.get(), deleted.get(), &copied, size_ - copied) <= 0)
      return system_error("cannot write " + path_, errno, remedy_for_writing(errno));
  return was_published ? publish() : Result<>{};
}

}  // namespace rootward
