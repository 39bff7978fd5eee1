#include "os/guardian.h"

#include <fcntl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cerrno>
#include <csignal>

namespace rootward {
namespace {

[[noreturn]] void await_our_end(int lifeline, const std::function<int()>& clean_up) {
  sigset_t all;
  sigfillset(&all);
  ::sigprocmask(SIG_BLOCK, &all, nullptr);
  ::setsid();
  ::dup2(lifeline, STDIN_FILENO);
  ::closefrom(STDIN_FILENO + 1);
  for (char byte = 0; ::read(STDIN_FILENO, &byte, 1) > 0;) continue;
  ::_exit(clean_up());
}

}  // namespace

Result<std::unique_ptr<Guardian>> Guardian::start(const std::function<int()>& clean_up) {
  int ends[2];
  if (::pipe2(ends, O_CLOEXEC) != 0) return system_error("cannot make a pipe", errno);
  std::unique_ptr<Guardian> guardian(new Guardian);
  const UniqueFd watched(ends[0]);
  guardian->lifeline_.reset(ends[1]);
  guardian->pid_ = ::fork();
  if (guardian->pid_ == 0) await_our_end(watched.get(), clean_up);
  if (guardian->pid_ < 0) return system_error("cannot start a process", errno);
  return guardian;
}

int Guardian::clean_up_now() {
  lifeline_.reset();
  int status = 0;
  if (pid_ > 0) ::waitpid(std::exchange(pid_, -1), &status, 0);
  return status;
}

void Guardian::dismiss() {
  if (pid_ > 0) ::kill(pid_, SIGKILL);
  clean_up_now();
}

}  // namespace rootward
