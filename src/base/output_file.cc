#include "base/output_file.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <climits>
#include <cstdio>
#include <cstdlib>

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

Result<OutputFile> OutputFile::create(const std::string& path, const std::vector<std::string>& inputs,
                                      unsigned mode) {
  OutputFile file;
  file.path_ = path;
  struct stat status {};
  const bool exists = path != "-" && ::stat(path.c_str(), &status) == 0;
  if (path == "-") {
    file.fd_.reset(::fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, 0));
  } else if (exists && !S_ISREG(status.st_mode)) {
    file.fd_.reset(::open(path.c_str(), O_WRONLY | O_CLOEXEC));
  } else {
    for (const std::string& input : inputs)
      if (exists && is_same_file(input, status))
        return usage_error(path + " is both an input and the output", "Name another file with -o.");
    // Renaming over a symbolic link would replace the link, not the file behind it.
    char target[PATH_MAX];
    if (exists && ::realpath(path.c_str(), target) != nullptr) file.path_ = target;
    file.temporary_path_ = file.path_ + ".tmp" + std::to_string(::getpid());
    file.fd_.reset(::open(file.temporary_path_.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, mode));
    if (file.fd_) give_to_sudo_caller(file.fd_.get());
  }
  if (!file.fd_) return cannot_write(path, errno);
  return file;
}

OutputFile::~OutputFile() {
  if (fd_ && !temporary_path_.empty()) ::unlink(temporary_path_.c_str());
}

void OutputFile::flush() {
  if (failure_ == 0) failure_ = write_all(fd_.get(), buffer_);
  flushed_ += buffer_.size();
  buffer_.clear();
}

Result<> OutputFile::commit() {
  flush();
  if (failure_ == 0 && !temporary_path_.empty() && ::rename(temporary_path_.c_str(), path_.c_str()) != 0)
    failure_ = errno;
  if (failure_ != 0) return cannot_write(path_, failure_);
  fd_.reset();
  return {};
}

bool OutputFile::is_terminal() const { return ::isatty(fd_.get()) == 1; }

}  // namespace rootward
