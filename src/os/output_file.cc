#include "os/output_file.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <climits>
#include <cstdio>
#include <cstdlib>

#include "os/file_lock.h"

namespace rootward {
namespace {

Error cannot_write(const std::string& path, int code) {
  return system_error("cannot write " + (path == "-" ? "to standard output" : path), code,
                      remedy_for_writing(code));
}

bool is_same_file(const std::string& input, const struct stat& output) {
  struct stat status {};
  const int failed = input == "-" ? ::fstat(STDIN_FILENO, &status) : ::stat(input.c_str(), &status);
  return failed == 0 && status.st_dev == output.st_dev && status.st_ino == output.st_ino;
}

}  // namespace

Result<> refuse_input_as_output(const std::string& path, const std::vector<std::string>& inputs) {
  struct stat status {};
  const int failed = path == "-" ? ::fstat(STDOUT_FILENO, &status) : ::stat(path.c_str(), &status);
  if (failed != 0 || !S_ISREG(status.st_mode)) return {};
  for (const std::string& input : inputs)
    if (is_same_file(input, status))
      return usage_error((path == "-" ? input : path) + " is both an input and the output",
                         "Name another file with -o.");
  return {};
}

Result<OutputFile> OutputFile::create(const std::string& path, const std::vector<std::string>& inputs,
                                      unsigned mode) {
  RW_TRY(refuse_input_as_output(path, inputs));
  OutputFile file;
  file.path_ = path;
  struct stat status {};
  const bool exists = path != "-" && ::stat(path.c_str(), &status) == 0;
  if (path == "-") {
    file.fd_.reset(::fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, 0));
  } else if (exists && !S_ISREG(status.st_mode)) {
    file.fd_.reset(::open(path.c_str(), O_WRONLY | O_CLOEXEC));
  } else {
    RW_TRY(refuse_if_being_recorded(path));
    // Renaming over a symbolic link would replace the link, not the file behind it.
    char target[PATH_MAX];
    if (exists && ::realpath(path.c_str(), target) != nullptr) file.path_ = target;
    // A private file stays private.
    file.open_temporary(exists ? mode & (status.st_mode | 0600) : mode);
    if (file.fd_) give_to_sudo_caller(file.fd_.get());
  }
  if (!file.fd_) return cannot_write(path, errno);
  return file;
}

// A file with no name leaves nothing behind, however we end. Not every file system has those.
void OutputFile::open_temporary(unsigned mode) {
  temporary_path_ = path_ + ".tmp" + std::to_string(::getpid());
  const std::string folder = path_.substr(0, path_.size() - base_name(path_).size()) + ".";
  if (base_name(temporary_path_).size() <= NAME_MAX && ::access("/proc/self/fd", F_OK) == 0)
    fd_.reset(::open(folder.c_str(), O_WRONLY | O_TMPFILE | O_CLOEXEC, mode));
  has_name_ = !fd_;
  if (has_name_) fd_.reset(::open(temporary_path_.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, mode));
}

int OutputFile::put_in_place() {
  const std::string unnamed = "/proc/self/fd/" + std::to_string(fd_.get());
  if (!has_name_ &&
      ::linkat(AT_FDCWD, unnamed.c_str(), AT_FDCWD, temporary_path_.c_str(), AT_SYMLINK_FOLLOW) != 0)
    return errno;
  has_name_ = true;
  // A network file system tells of a full disk only when a descriptor is closed.
  if (::close(::dup(fd_.get())) != 0 && errno != EBADF) return errno;
  return ::rename(temporary_path_.c_str(), path_.c_str()) == 0 ? 0 : errno;
}

OutputFile::~OutputFile() {
  if (fd_ && has_name_) ::unlink(temporary_path_.c_str());
}

void OutputFile::flush() {
  if (failure_ == 0) failure_ = write_all(fd_.get(), buffer_);
  flushed_ += buffer_.size();
  buffer_.clear();
}

Result<> OutputFile::commit() {
  flush();
  if (!temporary_path_.empty()) RW_TRY(refuse_if_being_recorded(path_));
  if (failure_ == 0 && !temporary_path_.empty()) failure_ = put_in_place();
  if (failure_ != 0) return cannot_write(path_, failure_);
  fd_.reset();
  return {};
}

bool OutputFile::is_terminal() const { return ::isatty(fd_.get()) == 1; }

}  // namespace rootward
