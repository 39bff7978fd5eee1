#include "os/raised_limit.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/file.h>
#include <unistd.h>

#include <cerrno>

#include "base/text.h"
#include "os/kernel_settings.h"

namespace rootward {
namespace {

int write_max_stack(u64 value) {
  const UniqueFd file(::open(sysctl_path(kMaxStackSysctl).c_str(), O_WRONLY | O_CLOEXEC));
  return file ? write_all(file.get(), std::to_string(value)) : errno;
}

// Holds "FROM TO" while the limit is raised. The folder is emptied at boot, as the limit is reset.
constexpr const char* kReminderPath = "/run/rootward-raised-limit";

// The lock lasts as long as the recorder does.
UniqueFd leave_reminder(u64 from, u64 to) {
  UniqueFd file(::open(kReminderPath, O_WRONLY | O_CREAT | O_TRUNC | O_NOFOLLOW | O_CLOEXEC, 0644));
  if (!file || write_all(file.get(), fmt::format("{} {}", from, to)) != 0) return {};
  ::flock(file.get(), LOCK_EX | LOCK_NB);
  return file;
}

int restore_max_stack(u64 from) {
  // The kernel frees our events a moment after their descriptors are closed.
  for (int tries = 0; tries < 300; ++tries) {
    if (read_sysctl(kMaxStackSysctl) == static_cast<i64>(from) || write_max_stack(from) == 0) {
      ::unlink(kReminderPath);
      return 0;
    }
    ::usleep(10'000);
  }
  return 1;
}

Error explain_raise_failure(int code, u64 from, u64 to) {
  const std::string what = fmt::format("cannot raise {} from {} to {}", kMaxStackSysctl, from, to);
  if (code == EBUSY)
    return {what +
                ": the kernel refuses (EBUSY) while any program has an event with call chains or a BPF stack "
                "map open",
            "Stop the other profiler or agent first. 'ls -l /proc/*/fd | grep perf_event' and 'bpftool prog' "
            "help to find it.\n"
            "Without --call-graph fp the limit does not matter."};
  return system_error(what, code,
                      "Run under sudo; in a container, run this on the host:\n  " +
                          sysctl_command(kMaxStackSysctl, static_cast<i64>(to)));
}

}  // namespace

Result<std::unique_ptr<RaisedLimit>> RaisedLimit::raise(u64 from, u64 to) {
  // What an earlier run could not put back, this one does.
  const u64 original = unrestored_limit().value_or(from);
  std::unique_ptr<RaisedLimit> raised(new RaisedLimit(original));
  RW_ASSIGN(raised->guardian_, Guardian::start([original] { return restore_max_stack(original); }));
  if (const int code = write_max_stack(to); code != 0) {
    raised->guardian_->dismiss();
    return explain_raise_failure(code, from, to);
  }
  raised->reminder_ = leave_reminder(original, to);
  return raised;
}

std::optional<u64> unrestored_limit() {
  const Result<UniqueFd> file = open_for_reading(kReminderPath);
  if (!file || ::flock(file->get(), LOCK_SH | LOCK_NB) != 0) return std::nullopt;
  const Result<std::string> text = read_file(kReminderPath);
  const std::vector<std::string_view> words = split(text ? std::string_view(*text) : "", ' ');
  if (words.size() != 2 || parse_unsigned(words[1]) != KernelSettings::read().max_stack) return std::nullopt;
  return parse_unsigned(words[0]);
}

Result<> RaisedLimit::restore() {
  if (guardian_->clean_up_now() == 0) return {};
  return Error{
      fmt::format("{} stays raised, because another program now has call chains open", kMaxStackSysctl),
      "When it has ended, run: " + sysctl_command(kMaxStackSysctl, static_cast<i64>(from_))};
}

}  // namespace rootward
