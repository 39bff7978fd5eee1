#include "sinks/file/recording_file.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <cstdio>

#include "formats/recording/chunk.h"

namespace rootward {

Result<std::unique_ptr<RecordingFile>> RecordingFile::create(const std::string& path) {
  std::unique_ptr<RecordingFile> made(new RecordingFile);
  made->path_ = path;
  if (path == "-") {
    if (::isatty(STDOUT_FILENO) == 1)
      return usage_error("a recording is not for a terminal",
                         "Redirect standard output, or name a file with -o.");
    made->file_.reset(::fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, 0));
  } else if (struct stat status{}; ::stat(path.c_str(), &status) == 0 && !S_ISREG(status.st_mode)) {
    made->file_.reset(::open(path.c_str(), O_WRONLY | O_CLOEXEC));
  } else {
    const std::string temporary = path + ".tmp" + std::to_string(::getpid());
    made->file_.reset(::open(temporary.c_str(), O_WRONLY | O_APPEND | O_CREAT | O_EXCL | O_CLOEXEC, 0600));
    if (made->file_) {
      made->temporary_path_ = temporary;
      made->can_be_cut_ = true;
      give_to_sudo_caller(made->file_.get());
    }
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
  if (::ftruncate(file_.get(), static_cast<off_t>(size)) != 0)
    return system_error("cannot write " + path_, errno, remedy_for_writing(errno));
  size_ = size;
  return {};
}

Result<> RecordingFile::append(std::string_view bytes) {
  if (const int code = write_all(file_.get(), bytes); code != 0)
    return system_error("cannot write " + path_, code, remedy_for_writing(code));
  size_ += bytes.size();
  return {};
}

}  // namespace rootward
