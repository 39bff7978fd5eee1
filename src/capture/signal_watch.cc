#include "capture/signal_watch.h"

#include <sys/signalfd.h>
#include <unistd.h>

namespace rootward {

SignalWatch::SignalWatch() {
  sigset_t watched;
  sigemptyset(&watched);
  // SIGPIPE and SIGXFSZ are blocked so that they show as failed writes.
  for (const int number : {SIGINT, SIGTERM, SIGQUIT, SIGCHLD, SIGPIPE, SIGXFSZ}) sigaddset(&watched, number);
  // nohup ignores SIGHUP, but a blocked signal is delivered even so.
  if (struct sigaction action{}; ::sigaction(SIGHUP, nullptr, &action) == 0 && action.sa_handler != SIG_IGN)
    sigaddset(&watched, SIGHUP);
  // If SIGCHLD is ignored, the command's status is thrown away.
  ::signal(SIGCHLD, SIG_DFL);
  ::pthread_sigmask(SIG_BLOCK, &watched, &old_mask_);
  fd_.reset(::signalfd(-1, &watched, SFD_CLOEXEC | SFD_NONBLOCK));
}

SignalWatch::~SignalWatch() {
  while (take()) continue;
  ::pthread_sigmask(SIG_SETMASK, &old_mask_, nullptr);
}

std::optional<SignalWatch::Request> SignalWatch::take() {
  for (signalfd_siginfo info{}; ::read(fd_.get(), &info, sizeof info) == sizeof info;) {
    const auto number = static_cast<int>(info.ssi_signo);
    if (number != SIGCHLD && number != SIGPIPE && number != SIGXFSZ)
      return Request{number, info.ssi_code == SI_KERNEL};
  }
  return std::nullopt;
}

}  // namespace rootward
