#include "capture/raised_limit.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <unistd.h>

#include <cerrno>

#include "capture/kernel_settings.h"

namespace rootward {
namespace {

int write_max_stack(u64 value) {
  const UniqueFd file(::open(sysctl_path(kMaxStackSysctl).c_str(), O_WRONLY | O_CLOEXEC));
  return file ? write_all(file.get(), std::to_string(value)) : errno;
}

int restore_max_stack(u64 from) {
  // The kernel frees our events a moment after their descriptors are closed.
  for (int tries = 0; tries < 300; ++tries) {
    if (read_sysctl(kMaxStackSysctl) == static_cast<i64>(from) || write_max_stack(from) == 0) return 0;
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
  std::unique_ptr<RaisedLimit> raised(new RaisedLimit(from));
  RW_ASSIGN(raised->guardian_, Guardian::start([from] { return restore_max_stack(from); }));
  if (const int code = write_max_stack(to); code != 0) return explain_raise_failure(code, from, to);
  return raised;
}

Result<> RaisedLimit::restore() {
  if (guardian_->let_act() == 0) return {};
  return Error{
      fmt::format("{} stays raised, because another program now has call chains open", kMaxStackSysctl),
      "When it has ended, run: " + sysctl_command(kMaxStackSysctl, static_cast<i64>(from_))};
}

}  // namespace rootward
