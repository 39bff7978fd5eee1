#include "binary/mapped_file.h"

#include <fcntl.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <atomic>
#include <cerrno>
#include <cstdlib>
#include <ctime>
#include <mutex>

#include "os/remote_mounts.h"

namespace rootward {
namespace {

bool map_zeros(u64 start, u64 size) {
  return ::mmap(reinterpret_cast<void*>(start), size, PROT_READ | PROT_WRITE,
                MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED | MAP_NORESERVE, -1, 0) != MAP_FAILED;
}

}  // namespace

// One for each mapping, on a list that the signal handler walks. Guards are
// reused and never freed, so the handler needs no lock.
struct MappedFile::Guard {
  std::atomic<u64> start = 0;
  std::atomic<u64> size = 0;
  std::atomic<bool> changed = false;
  Guard* next = nullptr;
  Guard* next_free = nullptr;

  static inline std::atomic<Guard*> first = nullptr;
  static inline Guard* first_free = nullptr;
  static inline std::mutex mutex;
  static inline struct sigaction earlier_action;
  static inline u64 page_size = 0;

  static void on_bus_error(int number, siginfo_t* info, void* /*context*/) {
    const auto address = reinterpret_cast<u64>(info->si_addr);
    const u64 page = address & ~(page_size - 1);
    for (Guard* guard = first; guard != nullptr && info->si_code > 0; guard = guard->next) {
      if (address - guard->start >= guard->size) continue;
      guard->changed = true;
      if (map_zeros(page, guard->start + guard->size - page)) return;
    }
    ::sigaction(number, &earlier_action, nullptr);
    if (info->si_code <= 0) ::raise(number);  // A real fault comes again by itself.
  }

  static Guard* acquire(Bytes bytes) {
    const std::lock_guard lock(mutex);
    if (first == nullptr) {
      page_size = ::sysconf(_SC_PAGESIZE);
      struct sigaction action = {};
      action.sa_sigaction = on_bus_error;
      action.sa_flags = SA_SIGINFO;
      ::sigaction(SIGBUS, &action, &earlier_action);
    }
    Guard* guard = first_free;
    if (guard != nullptr) {
      first_free = guard->next_free;
    } else {
      guard = new Guard{.next = first};
      first = guard;
    }
    guard->changed = false;
    guard->start = reinterpret_cast<u64>(bytes.data());
    guard->size = bytes.size();
    return guard;
  }

  void release() {
    const std::lock_guard lock(mutex);
    size = 0;
    next_free = std::exchange(first_free, this);
  }
};

namespace {

u64 timespec_nanoseconds(const timespec& time) {
  return static_cast<u64>(time.tv_sec) * 1'000'000'000 + time.tv_nsec;
}

// Zeros follow each mapping. libdw's strings end at a NUL, which a writer can take away after we have
// looked for it.
std::size_t with_zero_page(std::size_t size) { return size + ::sysconf(_SC_PAGESIZE); }

}  // namespace

UniqueFd open_regular_file(const std::string& path, int extra_flags) {
  // Merely opening a device can have effects, so look first.
  struct stat status;
  if (::stat(path.c_str(), &status) != 0) return {};
  if (S_ISREG(status.st_mode)) {
    UniqueFd fd(::open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY | extra_flags));
    if (!fd || (::fstat(fd.get(), &status) == 0 && S_ISREG(status.st_mode))) return fd;
  }
  errno = EINVAL;
  return {};
}

std::string real_path(const std::string& path) {
  const std::unique_ptr<char, void (*)(void*)> real(::realpath(path.c_str(), nullptr), std::free);
  return real ? real.get() : path;
}

Result<std::unique_ptr<MappedFile>> MappedFile::map(int fd, const std::string& path) {
  struct stat status;
  if (::fstat(fd, &status) != 0) return system_error("cannot read " + path, errno);
  if (!S_ISREG(status.st_mode)) return Error{path + " is not a regular file"};
  const auto size = static_cast<std::size_t>(status.st_size);
  if (size <= kCanaryOffset) return Error{path + " is not an ELF file"};
  void* start =
      ::mmap(nullptr, with_zero_page(size), PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (start == MAP_FAILED) return system_error("cannot map " + path, errno);
  if (::mmap(start, size, PROT_READ, MAP_PRIVATE | MAP_NORESERVE | MAP_FIXED, fd, 0) == MAP_FAILED) {
    const int code = errno;
    ::munmap(start, with_zero_page(size));
    return system_error("cannot map " + path, code);
  }

  std::unique_ptr<MappedFile> file(new MappedFile);
  file->bytes_ = {static_cast<const u8*>(start), size};
  file->guard_ = Guard::acquire(file->bytes_);
  // A copy in memory has no path to look at, and a server might not answer.
  if (status.st_nlink > 0 && RemoteMounts::own()->device_under(path) == 0) file->path_ = path;
  file->device_ = status.st_dev;
  file->inode_ = status.st_ino;
  file->modified_ = timespec_nanoseconds(status.st_mtim);

  // Truncating a file, as cp does first, discards even the private copies of
  // its pages. So a byte that we alter tells of it, with no descriptor to ask.
  if (::mprotect(start, kCanaryOffset + 1, PROT_READ | PROT_WRITE) != 0)
    return system_error("cannot map " + path, errno);
  volatile u8* canary = static_cast<u8*>(start) + kCanaryOffset;
  file->canary_ = *canary ^ 0xa5;
  *canary = file->canary_;
  ::mprotect(start, kCanaryOffset + 1, PROT_READ);
  return file;
}

MappedFile::~MappedFile() {
  guard_->release();
  ::munmap(const_cast<u8*>(bytes_.data()), with_zero_page(bytes_.size()));
}

// The first page has the canary, and stays.
void MappedFile::release(Bytes part) const {
  if (part.empty()) return;
  const u64 offset = part.data() - bytes_.data();
  const u64 start = (offset / Guard::page_size + 1) * Guard::page_size;
  const u64 end = (offset + part.size()) / Guard::page_size * Guard::page_size;
  if (start < end) ::madvise(const_cast<u8*>(bytes_.data()) + start, end - start, MADV_DONTNEED);
}

bool MappedFile::changed() const {
  const volatile u8* canary = bytes_.data() + kCanaryOffset;
  if (*canary != canary_) guard_->changed = true;

  // This is asked for every new address, which is too often for a system call.
  timespec now;
  ::clock_gettime(CLOCK_MONOTONIC_COARSE, &now);
  struct stat status;
  if (!path_.empty() && checked_at_.exchange(timespec_nanoseconds(now)) != timespec_nanoseconds(now) &&
      ::stat(path_.c_str(), &status) == 0 && status.st_ino == inode_ && status.st_dev == device_ &&
      timespec_nanoseconds(status.st_mtim) != modified_)
    guard_->changed = true;
  return guard_->changed;
}

}  // namespace rootward
