#include "capture/ptrace/thread_stopper.h"

#include <fmt/core.h>
#include <poll.h>
#include <sched.h>
#include <sys/ptrace.h>
#include <sys/socket.h>
#include <sys/uio.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>

#include "os/kernel_settings.h"
#include "os/process_status.h"

namespace rootward {
namespace {

constexpr const char* kYamaSysctl = "kernel.yama.ptrace_scope";

// Reading takes the same rights as tracing, and disturbs nothing. It fails with EFAULT if we have them.
int try_reading(i32 pid) {
  char byte = 0;
  const iovec local{&byte, 1};
  const iovec remote{nullptr, 1};
  return ::process_vm_readv(pid, &local, 1, &remote, 1, 0) < 0 && errno != EFAULT && errno != ESRCH ? errno
                                                                                                    : 0;
}

}  // namespace

std::optional<Error> ptrace_obstacle() {
  int lifeline[2];
  if (::pipe(lifeline) != 0) return system_error("cannot make a pipe", errno, "Raise 'ulimit -n'.");
  const UniqueFd watched(lifeline[0]);
  UniqueFd held(lifeline[1]);
  const i32 child = ::fork();
  if (child < 0) return system_error("cannot start a process", errno, "Check 'ulimit -u' and free memory.");
  if (char byte = 0; child == 0) {
    held.reset();
    ::_exit(static_cast<int>(::read(watched.get(), &byte, 1)));
  }
  const int code = ptracing::request(PTRACE_SEIZE, child) ? try_reading(child) : errno;
  ::kill(child, SIGKILL);
  ::waitpid(child, nullptr, 0);
  if (code == 0) return std::nullopt;

  const i64 scope = read_sysctl(kYamaSysctl).value_or(0);
  if (scope >= 3)
    return Error{fmt::format("{} is {}, which forbids ptrace to all", kYamaSysctl, scope),
                 "It can be lowered only by starting the machine with another value."};
  if (scope == 2)
    return Error{fmt::format("{} is 2, which forbids ptrace without CAP_SYS_PTRACE", kYamaSysctl),
                 "Run under sudo, or allow it for a user's own children: " + sysctl_command(kYamaSysctl, 1)};
  if (KernelSettings::read().under_seccomp)
    return Error{"a seccomp filter forbids ptrace",
                 "Allow ptrace and process_vm_readv in the filter, as docker run --cap-add SYS_PTRACE does."};
  return system_error("a security policy (SELinux or AppArmor) or a debugger forbids ptrace", code,
                      "The kernel's log or the audit log names the policy.");
}

std::optional<Error> ptrace_obstacle(i32 pid) {
  if (try_reading(pid) == 0) return std::nullopt;
  const std::vector<u64> users = ProcessStatus(std::to_string(pid)).numbers("Uid");
  const bool is_ours = std::ranges::all_of(users, [](u64 user) { return user == ::getuid(); });
  if (is_ours && read_sysctl(kYamaSysctl) == 1)
    return Error{
        fmt::format("cannot trace {}: {} is 1, which lets a user trace only the programs that it starts", pid,
                    kYamaSysctl),
        "Launch it with 'rootward record -- COMMAND', run under sudo, or: " + sysctl_command(kYamaSysctl, 0)};
  return Error{
      fmt::format("cannot trace {}: it belongs to another user, or has privileges that you lack", pid),
      "Run under sudo, or as that user. In a container, root needs --cap-add SYS_PTRACE."};
}

Result<UniqueFd> ThreadStopper::open_channel() {
  int ends[2];
  if (::socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) != 0)
    return system_error("cannot make a socket pair", errno, "Raise 'ulimit -n'.");
  channel_.reset(ends[0]);
  return UniqueFd(ends[1]);
}

Result<std::unique_ptr<ThreadStopper>> ThreadStopper::start() {
  std::unique_ptr<ThreadStopper> stopper(new ThreadStopper);
  RW_ASSIGN(const UniqueFd its_end, stopper->open_channel());
  stopper->helper_ = ::fork();
  if (stopper->helper_ == 0) ptracing::run_tracer(its_end.get(), std::nullopt);
  if (stopper->helper_ < 0)
    return system_error("cannot start a process", errno, "Check 'ulimit -u' and free memory.");
  return stopper;
}

Result<std::unique_ptr<ThreadStopper>> ThreadStopper::start_with(const Launch& launch,
                                                                 const SignalWatch& signals,
                                                                 std::unique_ptr<Child>& command) {
  std::unique_ptr<ThreadStopper> stopper(new ThreadStopper);
  RW_ASSIGN(const UniqueFd its_end, stopper->open_channel());
  RW_ASSIGN(command, Child::fork(launch, signals, [&](const FosteredCommand& fostered) {
              ptracing::run_tracer(its_end.get(), fostered);
            }));
  stopper->helper_ = command->foster_parent();
  return stopper;
}

// The helper stays behind if a thread is still in the rest of a call.
ThreadStopper::~ThreadStopper() {
  constexpr int kMillisecondsToEnd = 200;
  if (helper_ <= 0) return;
  ::shutdown(channel_.get(), SHUT_WR);
  if (pollfd end{channel_.get(), POLLRDHUP}; ::poll(&end, 1, kMillisecondsToEnd) == 1)
    ::waitpid(helper_, nullptr, 0);
}

void ThreadStopper::send(const ptracing::Request& request) {
  has_lost_helper_ |= ::send(channel_.get(), &request, sizeof request, MSG_NOSIGNAL) < 0 && errno == EPIPE;
}

void ThreadStopper::ask_to_catch(i32 pid, i32 tid, u32 cpu, ptracing::Moment moment, i32 newest_known_task) {
  cpu_set_t cpus{};
  CPU_SET(cpu, &cpus);
  const bool is_tied = ::sched_setaffinity(helper_, sizeof cpus, &cpus) == 0;
  helper_cpu_ = is_tied ? std::optional(cpu) : std::nullopt;
  send({ptracing::Request::stop, is_tied ? moment : ptracing::Moment::running, pid, tid, newest_known_task});
}

// It may then run anywhere else, or where it was if there is nowhere else.
void ThreadStopper::untie_helper() {
  cpu_set_t cpus{};
  if (!helper_cpu_ || ::sched_getaffinity(0, sizeof cpus, &cpus) != 0) return;
  CPU_CLR(*helper_cpu_, &cpus);
  ::sched_setaffinity(helper_, sizeof cpus, &cpus);
  helper_cpu_.reset();
}

void ThreadStopper::ask_to_stop(i32 pid, i32 tid, i32 newest_known_task) {
  untie_helper();
  send({.pid = pid, .tid = tid, .newest_known_task = newest_known_task});
}

// If the helper were on the thread's CPU as it wakes the thread, that would move to another and lose its
// caches.
void ThreadStopper::release(i32 tid) {
  untie_helper();
  send({.kind = ptracing::Request::release, .tid = tid});
  // The helper has often been woken on our CPU, and the thread stands still until it has run.
  ::sched_yield();
}

std::optional<ptracing::Answer> ThreadStopper::take_answer(u64 patience) {
  constexpr u64 kSecond = 1'000'000'000;
  pollfd readable{channel_.get(), POLLIN};
  const timespec wait{static_cast<time_t>(patience / kSecond), static_cast<long>(patience % kSecond)};
  if (patience != 0 && ::ppoll(&readable, 1, &wait, nullptr) != 1) return std::nullopt;
  ptracing::Answer answer;
  const ssize_t size = ::recv(channel_.get(), &answer, sizeof answer, MSG_DONTWAIT);
  has_lost_helper_ |= size == 0;
  return size == sizeof answer ? std::optional(answer) : std::nullopt;
}

}  // namespace rootward
