#include "binary/guarded_open.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <climits>

#include "binary/process_view.h"
#include "os/timed_helper.h"

namespace rootward {
namespace {

constexpr u64 kLargestRemoteCopy = 256 << 20;

// Stands for whichever mount a link leads to.
constexpr u64 kUnknownDevice = ~u64{0};

// 0 if the path certainly stays on local file systems.
u64 remote_device_of(const GuardedPath& where) {
  if (where.mounts.empty()) return 0;
  if (const u64 device = where.mounts.device_under(where.path)) return device;
  const auto has = [&](const char* part) { return where.path.find(part) != std::string::npos; };
  if (!where.path.starts_with('/') || has("/./") || has("/../") || has("//")) return kUnknownDevice;
  return !locate_in(where.root, where.path, 0, false) && errno == ELOOP ? kUnknownDevice : 0;
}

bool copy_bytes(int from, int to, u64 size, const std::function<void()>& on_progress) {
  std::string block(1 << 18, '\0');
  for (u64 done = 0; done < size; on_progress()) {
    const ssize_t got = ::pread(from, block.data(), block.size(), static_cast<off_t>(done));
    if (got <= 0 || write_all(to, std::string_view(block).substr(0, got)) != 0) return false;
    done += got;
  }
  return true;
}

struct HelperReport {
  FileVersion version;
  int error = ETIMEDOUT;
  int is_copied = 0;
};

// `copy` is where the helper puts a remote file, or -1.
HelperReport try_in_helper(const GuardedPath& where, u64 device, const std::function<UniqueFd()>& open,
                           int copy) {
  HelperReport report;
  if (is_stalled(device)) return report;
  const UniqueFd answer(::memfd_create("answer", MFD_CLOEXEC));
  const bool has_answered =
      run_in_timed_helper({where.root, answer.get(), copy}, [&](const auto& on_progress) {
        const UniqueFd file = open();
        report.error = file ? 0 : errno;
        report.version = FileVersion::of(file.get());
        if (struct stat status{};
            ::fstat(file.get(), &status) == 0 &&
            (where.mounts.has_device(status.st_dev) || where.mounts.device_under(where.path) != 0)) {
          const bool fits = copy >= 0 && report.version.size <= kLargestRemoteCopy;
          report.is_copied = fits && copy_bytes(file.get(), copy, report.version.size, on_progress) ? 1 : 0;
          // A server may answer a lookup from the kernel's cache, and still stall on a read.
          char byte = 0;
          if (!fits) [[maybe_unused]]
            const ssize_t got = ::pread(file.get(), &byte, 1, 0);
        }
        [[maybe_unused]] const ssize_t written = ::pwrite(answer.get(), &report, sizeof report, 0);
      });
  if (!has_answered || ::pread(answer.get(), &report, sizeof report, 0) != sizeof report)
    mark_stalled(device);
  return report;
}

}  // namespace

FileVersion FileVersion::of(int fd) {
  struct stat status {};
  if (::fstat(fd, &status) != 0) return {};
  // The time of modification can be set back, as cp -p does. Deleting a file changes only the other time.
  const timespec& time = status.st_nlink > 0 ? status.st_ctim : status.st_mtim;
  return {status.st_ino, static_cast<u64>(status.st_size),
          static_cast<u64>(time.tv_sec) * 1'000'000'000 + time.tv_nsec};
}

OpenedFile open_or_copy(const GuardedPath& where, const std::function<UniqueFd()>& open) {
  if (const u64 device = remote_device_of(where)) {
    UniqueFd copy(::memfd_create("copy", MFD_CLOEXEC));
    const HelperReport report = try_in_helper(where, device, open, copy.get());
    if (report.is_copied != 0) return {std::move(copy), report.version};
    errno = report.error;
    if (report.error != 0) return {};
  }
  OpenedFile file{open()};
  if (file.fd) file.version = FileVersion::of(file.fd.get());
  return file;
}

UniqueFd open_if_answering(const GuardedPath& where, const std::function<UniqueFd()>& open) {
  const u64 device = remote_device_of(where);
  errno = device != 0 ? try_in_helper(where, device, open, -1).error : 0;
  return errno == 0 ? open() : UniqueFd();
}

std::optional<std::string> local_real_path(const std::string& path) {
  constexpr int kMostLinks = 40;
  const RemoteMounts::Ptr mounts = RemoteMounts::own();
  char text[PATH_MAX];
  if (path.empty() || (!path.starts_with('/') && ::getcwd(text, sizeof text) == nullptr)) return std::nullopt;
  std::string rest = path.starts_with('/') ? path : std::string(text) + "/" + path;
  std::string real;
  for (int links = 0; !rest.empty();) {
    const std::string part = rest.substr(0, rest.find('/'));
    rest.erase(0, part.size() + 1);
    if (part == ".." && !real.empty()) real.resize(real.rfind('/'));
    if (part.empty() || part == "." || part == "..") continue;
    std::string next = std::string(real).append("/").append(part);
    if (mounts->device_under(next) != 0) return std::nullopt;
    const ssize_t length = ::readlink(next.c_str(), text, sizeof text);
    if (length <= 0) {
      if (errno != EINVAL) return std::nullopt;
      real = std::move(next);
      continue;
    }
    if (++links > kMostLinks) return std::nullopt;
    if (text[0] == '/') real.clear();
    rest.insert(0, std::string(text, length) + "/");
  }
  return real.empty() ? "/" : real;
}

UniqueFd copy_to_memory(int fd) {
  UniqueFd copy(::memfd_create("copy", MFD_CLOEXEC));
  return copy && copy_bytes(fd, copy.get(), FileVersion::of(fd).size, [] {}) ? std::move(copy) : UniqueFd();
}

}  // namespace rootward
