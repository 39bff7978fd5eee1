// Keeps an input from reaching the files that it names. The linker sends our calls, and libdw's,
// through these (--wrap). No HTTP client is linked in, so nothing is downloaded.
#include <dirent.h>
#include <sanitizer/asan_interface.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cerrno>

#include "target.h"

namespace rootward::fuzz {
namespace {

bool is_sealed = false;
std::string allowed_path;

bool is_refused(std::string_view path) {
  if (!is_sealed || path == "/dev/null" || (!path.empty() && path == allowed_path)) return false;
  errno = ENOENT;
  return true;
}

std::size_t rest_of_page(std::size_t size) { return -size % ::getpagesize(); }

}  // namespace

void seal(std::string allowed) {
  is_sealed = true;
  allowed_path = std::move(allowed);
}

void unseal() { is_sealed = false; }

#define RW_SEALED(Type, name, parameters, arguments, refusal) \
  extern "C" Type __real_##name parameters;                   \
  extern "C" Type __wrap_##name parameters { return is_refused(path) ? (refusal) : __real_##name arguments; }

RW_SEALED(int, open, (const char* path, int flags, mode_t mode), (path, flags, mode), -1)
RW_SEALED(int, open64, (const char* path, int flags, mode_t mode), (path, flags, mode), -1)
RW_SEALED(int, openat, (int at, const char* path, int flags, mode_t mode), (at, path, flags, mode), -1)
RW_SEALED(int, stat, (const char* path, struct stat* status), (path, status), -1)
RW_SEALED(int, access, (const char* path, int mode), (path, mode), -1)
RW_SEALED(char*, realpath, (const char* path, char* real), (path, real), nullptr)
RW_SEALED(DIR*, opendir, (const char* path), (path), nullptr)
RW_SEALED(void*, dlopen, (const char* path, int flags), (path, flags), nullptr)

extern "C" long __real_syscall(long number, ...);
extern "C" long __wrap_syscall(long number, long a, const char* b, long c, long d, long e, long f) {
  return number == SYS_openat2 && is_refused(b) ? -1 : __real_syscall(number, a, b, c, d, e, f);
}

// Lets ASan see a read past the end of a mapped file.
extern "C" void* __real_mmap(void* place, std::size_t size, int protection, int flags, int fd, off_t offset);
extern "C" void* __wrap_mmap(void* place, std::size_t size, int protection, int flags, int fd, off_t offset) {
  void* start = __real_mmap(place, size, protection, flags, fd, offset);
  if (start != MAP_FAILED && fd >= 0)
    ASAN_POISON_MEMORY_REGION(static_cast<char*>(start) + size, rest_of_page(size));
  return start;
}

extern "C" int __real_munmap(void* start, std::size_t size);
extern "C" int __wrap_munmap(void* start, std::size_t size) {
  ASAN_UNPOISON_MEMORY_REGION(start, size + rest_of_page(size));
  return __real_munmap(start, size);
}

}  // namespace rootward::fuzz
