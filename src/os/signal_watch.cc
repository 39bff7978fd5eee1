#include "os/signal_watch.h"

#include <sys/signalfd.h>
#include <unistd.h>

namespace rootward {

SignalWatch::SignalWatch() {
  sigset_t watched;
  sigemptyset(&watched);
  sigemptyset(&were_ignored_);
  // SIGPIPE and SIGXFSZ are blocked so that they show as failed writes.
  for (const int number : {SIGINT, SIGTERM, SIGQUIT, SIGHUP, SIGCHLD, SIGPIPE, SIGXFSZ, SIGUSR1, SIGUSR2}) {
    sigaddset(&watched, number);
    if (struct sigaction action{}; ::sigaction(number, nullptr, &action) == 0 && action.sa_handler == SIG_IGN)
      sigaddset(&were_ignored_, number);
  }
  // If SIGCHLD is ignored, the command's status is thrown away.
  ::signal(SIGCHLD, SIG_DFL);
  ::pthread_sigmask(SIG_BLOCK, &watched, &old_mask_);
  fd_.reset(::signalfd(-1, &watched, SFD_CLOEXEC | SFD_NONBLOCK));
}

SignalWatch::~SignalWatch() {
  while (take()) continue;
  ::pthread_sigmask(SIG_SETMASK, &old_mask_, nullptr);
}

void SignalWatch::undo() const {
  if (sigismember(&were_ignored_, SIGCHLD) == 1) ::signal(SIGCHLD, SIG_IGN);
  ::sigprocmask(SIG_SETMASK, &old_mask_, nullptr);
}

std::optional<SignalWatch::Signal> SignalWatch::take() {
  for (signalfd_siginfo info{}; ::read(fd_.get(), &info, sizeof info) == sizeof info;) {
    const auto number = static_cast<int>(info.ssi_signo);
    const bool from_terminal = info.ssi_code == SI_KERNEL;
    // nohup ignores SIGHUP. A script's background job ignores the terminal's keys, but is stopped by kill
    // -INT.
    if (sigismember(&were_ignored_, number) == 1 && (number == SIGHUP || from_terminal)) continue;
    if (number != SIGCHLD && number != SIGPIPE && number != SIGXFSZ)
      return Signal{number, static_cast<i32>(info.ssi_pid)};
  }
  return std::nullopt;
}

}  // namespace rootward
