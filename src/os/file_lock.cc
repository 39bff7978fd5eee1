#include "os/file_lock.h"

#include <fcntl.h>
#include <sys/stat.h>

#include <cerrno>

namespace rootward {

bool lock_for_recording(int fd) {
  struct flock lock = {.l_type = F_WRLCK, .l_whence = SEEK_SET};
  return ::fcntl(fd, F_OFD_SETLK, &lock) == 0 || (errno != EAGAIN && errno != EACCES);
}

Error being_recorded(const std::string& path) {
  return Error{"another recorder is writing " + path, "Name another file with -o, or wait until it ends."};
}

Result<> refuse_if_being_recorded(const std::string& path) {
  if (struct stat status{}; ::stat(path.c_str(), &status) != 0 || !S_ISREG(status.st_mode)) return {};
  const UniqueFd file(::open(path.c_str(), O_RDONLY | O_NONBLOCK | O_CLOEXEC));
  struct flock lock = {.l_type = F_RDLCK, .l_whence = SEEK_SET};
  if (file && ::fcntl(file.get(), F_OFD_GETLK, &lock) == 0 && lock.l_type != F_UNLCK)
    return being_recorded(path);
  return {};
}

}  // namespace rootward
