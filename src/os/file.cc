#include "os/file.h"

#include <fcntl.h>
#include <unistd.h>

#include <cerrno>
#include <cstdlib>

#include "base/text.h"

namespace rootward {

void UniqueFd::reset(int fd) {
  if (fd_ >= 0) ::close(fd_);
  fd_ = fd;
}

Result<UniqueFd> open_for_reading(const std::string& path) {
  UniqueFd fd(::open(path.c_str(), O_RDONLY | O_CLOEXEC));
  if (fd) return fd;
  const int code = errno;
  return system_error("cannot open " + path, code,
                      code == EACCES ? "Run as a user who may read it." : "Check the path.");
}

Result<std::string> read_file(const std::string& path) {
  RW_ASSIGN(const UniqueFd fd, open_for_reading(path));
  std::string content(4096, '\0');
  for (std::size_t size = 0;;) {
    if (size == content.size()) content.resize(size * 2);
    const ssize_t got = ::read(fd.get(), content.data() + size, content.size() - size);
    if (got < 0 && errno != EINTR) return system_error("cannot read " + path, errno);
    if (got > 0) size += got;
    if (got == 0) {
      content.resize(size);
      return content;
    }
  }
}

int write_all(int fd, std::string_view bytes) {
  while (!bytes.empty()) {
    const ssize_t written = ::write(fd, bytes.data(), bytes.size());
    if (written < 0 && errno != EINTR) return errno;
    if (written > 0) bytes.remove_prefix(written);
  }
  return 0;
}

std::string remedy_for_writing(int code) {
  switch (code) {
    case ENOSPC:
    case EDQUOT:
    case EFBIG: return "Free some space, or name a file on another disk with -o.";
    case ENOENT: return "Create the folder, or name another file with -o.";
    default: return "Name a file that you may write with -o.";
  }
}

void give_to_sudo_caller(int fd) {
  const char* uid_text = std::getenv("SUDO_UID");
  const char* gid_text = std::getenv("SUDO_GID");
  if (::geteuid() != 0 || uid_text == nullptr || gid_text == nullptr) return;
  const auto uid = parse_unsigned(uid_text);
  const auto gid = parse_unsigned(gid_text);
  // A file system without owners refuses, and the file is then usable as it is.
  if (uid && gid) [[maybe_unused]]
    const int refused = ::fchown(fd, *uid, *gid);
}

std::string_view base_name(std::string_view path) { return path.substr(path.rfind('/') + 1); }

}  // namespace rootward
