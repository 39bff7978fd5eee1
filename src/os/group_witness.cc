#include "os/group_witness.h"

#include <poll.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cerrno>
#include <cstring>

namespace rootward {
namespace {

struct WitnessQuestion {
  SignalWatch::Signal signal;
  long patience_ns = 0;
};

// The sender of a pending signal, which is then pending no more.
std::optional<i32> take_pending(int number, long patience_ns) {
  sigset_t wanted;
  sigemptyset(&wanted);
  sigaddset(&wanted, number);
  siginfo_t info{};
  const timespec patience{0, patience_ns};
  return ::sigtimedwait(&wanted, &info, &patience) == number ? std::optional(info.si_pid) : std::nullopt;
}

[[noreturn]] void answer_questions(int channel) {
  // A signal that is sent by name would pass for one to the group.
  take_helper_name("signal-witness");
  ::dup2(channel, STDIN_FILENO);
  ::closefrom(STDIN_FILENO + 1);
  for (WitnessQuestion question; ::read(STDIN_FILENO, &question, sizeof question) == sizeof question;) {
    const char answer =
        take_pending(question.signal.number, question.patience_ns) == question.signal.sender ? 'y' : 'n';
    ::send(STDIN_FILENO, &answer, 1, MSG_NOSIGNAL);
  }
  ::_exit(0);
}

}  // namespace

void take_helper_name(const char* name) {
  ::prctl(PR_SET_NAME, name);
  std::memset(program_invocation_name, ' ', std::strlen(program_invocation_name));
}

Result<std::unique_ptr<GroupWitness>> GroupWitness::start() {
  int ends[2];
  if (::socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) != 0)
    return system_error("cannot make a socket pair", errno, "Raise 'ulimit -n'.");
  std::unique_ptr<GroupWitness> witness(new GroupWitness);
  witness->channel_.reset(ends[0]);
  const UniqueFd its_end(ends[1]);
  witness->pid_ = ::fork();
  if (witness->pid_ == 0) answer_questions(its_end.get());
  if (witness->pid_ < 0)
    return system_error("cannot start a process", errno, "Check 'ulimit -u' and free memory.");
  return witness;
}

GroupWitness::~GroupWitness() {
  if (pid_ <= 0) return;
  ::kill(pid_, SIGKILL);
  ::waitpid(pid_, nullptr, 0);
}

bool GroupWitness::has_received(const SignalWatch::Signal& signal, long patience_ns) {
  constexpr int kMillisecondsToAnswer = 2000;
  const WitnessQuestion question{signal, patience_ns};
  pollfd readable{channel_.get(), POLLIN};
  char answer = 'n';
  // Once it has been stopped or killed, a late answer would be taken for that to the next question.
  if (::send(channel_.get(), &question, sizeof question, MSG_NOSIGNAL) != sizeof question ||
      ::poll(&readable, 1, kMillisecondsToAnswer) != 1 || ::read(channel_.get(), &answer, 1) != 1)
    channel_.reset();
  return answer == 'y';
}

// timeout and systemd signal us first and the others a moment later. That counts as one signal.
bool GroupWitness::was_sent_to_group(const SignalWatch::Signal& signal) {
  constexpr long kMoment = 20'000'000;
  if (!has_received(signal, kMoment)) return false;
  if (take_pending(signal.number, 0)) has_received(signal, 0);
  return true;
}

}  // namespace rootward
