#include "symbols/jit/log_files.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <cstdlib>
#include <ctime>

#include "base/text.h"
#include "binary/mapped_file.h"
#include "os/process_status.h"

namespace rootward::jit {
namespace {

std::optional<u64> start_time_of(i32 pid) {
  constexpr std::size_t kStartField = 19;  // Counted from the one after the name.
  const auto text = read_file(fmt::format("/proc/{}/stat", pid));
  if (!text) return std::nullopt;
  const auto fields = split(std::string_view(*text).substr(text->rfind(')') + 1), ' ');
  const auto ticks = fields.size() > kStartField ? parse_unsigned(fields[kStartField]) : std::nullopt;
  timespec uptime;
  if (!ticks || ::clock_gettime(CLOCK_BOOTTIME, &uptime) != 0) return std::nullopt;
  return ::time(nullptr) - uptime.tv_sec + *ticks / ::sysconf(_SC_CLK_TCK);
}

UniqueFd open_root(const std::string& path) {
  return UniqueFd(::open(path.c_str(), O_PATH | O_DIRECTORY | O_CLOEXEC));
}

}  // namespace

bool is_jitdump_path(std::string_view path) {
  return base_name(path).starts_with("jit-") && path.ends_with(".dump");
}

LogFiles::LogFiles(const BinarySearch& search, i32 pid, ProcessView::Ptr view)
    : symfs_(search.symfs), own_pid_(pid), view_(std::move(view)) {
  if (view_) user_ = view_->user();
  const ProcessStatus status(std::to_string(pid));
  if (!status || !symfs_.empty()) return;
  // A recorded process may still be running, but its pid may also be another's by now.
  if (search.live || ::access(map_path().c_str(), F_OK) != 0) {
    own_pid_ = status.last_number("NStgid").value_or(pid);
    // Root may have given up its rights since. Anyone else may have become a set-user-id program.
    if (!view_ || view_->for_named_files().user() == 0)
      if (ProcessView::Ptr present = ProcessView::of(pid, view_)) view_ = std::move(present);
  }
  user_ = status.last_number("Uid");
  if (search.live) started_ = start_time_of(pid);
}

std::string LogFiles::map_path() const { return fmt::format("/tmp/perf-{}.map", own_pid_); }

Result<UniqueFd> LogFiles::if_trusted(UniqueFd file, const std::string& path) const {
  struct stat status;
  if (!file || ::fstat(file.get(), &status) != 0) return UniqueFd();
  if (!S_ISREG(status.st_mode)) return Error{path + " is ignored: it is a link or not a regular file."};

  // Once the process is gone, its user is taken to be whoever runs us.
  const char* caller = std::getenv("SUDO_UID");
  const u64 user = user_ ? *user_ : parse_unsigned(caller != nullptr ? caller : "").value_or(::geteuid());
  if (status.st_uid != 0 && status.st_uid != user && status.st_uid != ::geteuid())
    return Error{path + " is ignored: it belongs to neither the process's user nor root."};

  // An earlier process with the same pid left it.
  constexpr u64 kClockSlack = 2;
  if (started_ && status.st_mtime + kClockSlack < *started_) return UniqueFd();
  UniqueFd readable = view_ ? view_->for_named_files().reopen(file)
                            : open_regular_file(fmt::format("/proc/self/fd/{}", file.get()));
  if (!readable) return Error{system_error("Cannot read " + path, errno).message + "."};
  return readable;
}

Result<UniqueFd> LogFiles::open_trusted(const std::string& path) const {
  if (view_) return if_trusted(view_->for_named_files().locate(path, O_NOFOLLOW), path);
  UniqueFd file;
  for (const std::string& place : {path, "/" + std::string(base_name(path))})
    if (!file && !symfs_.empty()) file = locate_in(open_root(symfs_).get(), place, O_NOFOLLOW);
  if (!file) file = locate_in(open_root("/").get(), path, O_NOFOLLOW);
  return if_trusted(std::move(file), path);
}

Result<UniqueFd> LogFiles::open_map() const { return open_trusted(map_path()); }

Result<UniqueFd> LogFiles::open_dump(const MappingEvent& marker) const {
  struct stat status;
  const int opened = marker.opened ? marker.opened->get() : -1;
  if (::fstat(opened, &status) != 0 || status.st_ino != marker.file.inode)
    return open_trusted(marker.file.path);
  return if_trusted(UniqueFd(::fcntl(opened, F_DUPFD_CLOEXEC, 0)), marker.file.path);
}

}  // namespace rootward::jit
