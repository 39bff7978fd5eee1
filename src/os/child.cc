#include "os/child.h"

#include <grp.h>
#include <pwd.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cerrno>
#include <cstdlib>

#include "base/text.h"

namespace rootward {
namespace {

struct Account {
  std::string name;
  std::string home;
  uid_t uid;
  gid_t gid;
};

Result<Account> find_account(const std::string& user) {
  const std::optional<u64> number = parse_unsigned(user);
  const passwd* entry = number ? ::getpwuid(*number) : ::getpwnam(user.c_str());
  if (entry == nullptr && !number)
    return usage_error("--user: there is no user '" + user + "'",
                       "Give a name from /etc/passwd, or a number.");
  const Account account = entry != nullptr
                              ? Account{entry->pw_name, entry->pw_dir, entry->pw_uid, entry->pw_gid}
                              : Account{user, "/", static_cast<uid_t>(*number), static_cast<gid_t>(*number)};
  if (::geteuid() != 0 && ::geteuid() != account.uid)
    return Error{"only root can run a command as " + user, "Run under sudo, or leave out --user."};
  return account;
}

bool become(const Account& account) {
  if (::geteuid() == account.uid) return true;
  ::setenv("HOME", account.home.c_str(), 1);
  ::setenv("USER", account.name.c_str(), 1);
  ::setenv("LOGNAME", account.name.c_str(), 1);
  return ::initgroups(account.name.c_str(), account.gid) == 0 && ::setgid(account.gid) == 0 &&
         ::setuid(account.uid) == 0;
}

[[noreturn]] void await_release_and_exec(Launch launch, const std::optional<Account>& account,
                                         const SignalWatch& signals, int channel) {
  char go = 0;
  if (::read(channel, &go, 1) != 1) ::_exit(1);
  std::vector<char*> words(launch.command.size() + 1);
  for (std::size_t i = 0; i < launch.command.size(); ++i) words[i] = launch.command[i].data();
  if (launch.stdout_to_stderr) ::dup2(STDERR_FILENO, STDOUT_FILENO);
  signals.undo();
  if (!account || become(*account)) ::execvp(words[0], words.data());
  const int code = errno;
  ::send(channel, &code, sizeof code, MSG_NOSIGNAL);
  ::_exit(127);
}

struct CommandEnd {
  u64 cpu_time = 0;
  i64 status = 0;
};

std::optional<CommandEnd> reap_if_ended(i32 pid) {
  int status = 0;
  rusage usage{};
  if (::wait4(pid, &status, WNOHANG, &usage) != pid) return std::nullopt;
  return CommandEnd{(usage.ru_utime.tv_sec + usage.ru_stime.tv_sec) * u64{1'000'000'000} +
                        (usage.ru_utime.tv_usec + usage.ru_stime.tv_usec) * u64{1000},
                    WIFSIGNALED(status) ? 128 + WTERMSIG(status) : WEXITSTATUS(status)};
}

Error cannot_fork(int code) {
  return system_error("cannot start a process", code, "Check 'ulimit -u' and free memory.");
}

}  // namespace

void FosteredCommand::reap() const {
  if (const std::optional<CommandEnd> end = reap_if_ended(pid))
    ::send(reports, &*end, sizeof *end, MSG_NOSIGNAL);
}

Result<> Child::fork_through(const FosterParent& foster, const std::function<void()>& become_command) {
  int ends[2];
  if (::socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) != 0)
    return system_error("cannot make a socket pair", errno, "Raise 'ulimit -n'.");
  reports_.reset(ends[0]);
  UniqueFd its_end(ends[1]);
  // If the foster parent is killed, the command becomes our own child.
  ::prctl(PR_SET_CHILD_SUBREAPER, 1);
  foster_parent_ = ::fork();
  if (foster_parent_ < 0) return cannot_fork(errno);
  if (foster_parent_ == 0) {
    ::prctl(PR_SET_CHILD_SUBREAPER, 1);
    const i32 command = ::fork();
    if (command == 0) become_command();
    if (command > 0 && ::send(its_end.get(), &command, sizeof command, MSG_NOSIGNAL) > 0)
      foster({command, its_end.get()});
    ::_exit(0);
  }
  its_end.reset();
  if (::recv(reports_.get(), &pid_, sizeof pid_, 0) != sizeof pid_) return cannot_fork(EAGAIN);
  return {};
}

Result<std::unique_ptr<Child>> Child::fork(const Launch& launch, const SignalWatch& signals,
                                           const FosterParent& foster) {
  std::optional<Account> account;
  if (!launch.user.empty()) {
    RW_ASSIGN(account, find_account(launch.user));
  }
  int ends[2];
  if (::socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) != 0)
    return system_error("cannot make a socket pair", errno, "Raise 'ulimit -n'.");
  std::unique_ptr<Child> child(new Child);
  child->channel_.reset(ends[0]);
  const UniqueFd its_end(ends[1]);
  child->program_ = launch.command.front();
  const auto become_command = [&] {
    child->channel_.reset();
    await_release_and_exec(launch, account, signals, its_end.get());
  };
  if (foster) {
    RW_TRY(child->fork_through(foster, become_command));
  } else {
    child->pid_ = ::fork();
    if (child->pid_ < 0) return cannot_fork(errno);
    if (child->pid_ == 0) become_command();
  }
  RW_ASSIGN(child->witness_, GroupWitness::start());
  return child;
}

Child::~Child() {
  // One that was never released, or failed to exec, ends by itself.
  if (!channel_ || pid_ <= 0) return;
  ::shutdown(channel_.get(), SHUT_RDWR);
  ::waitpid(pid_, nullptr, 0);
}

Result<> Child::release() {
  int code = 0;
  if (::send(channel_.get(), "g", 1, MSG_NOSIGNAL) != 1) return system_error("cannot run " + program_, errno);
  if (::read(channel_.get(), &code, sizeof code) != sizeof code) {
    channel_.reset();
    return {};
  }
  if (code == ENOENT && ::access(program_.c_str(), X_OK) == 0 && program_.find('/') != std::string::npos)
    return Error{"cannot run " + program_ + ": its interpreter is missing",
                 "Check its #! line, or its dynamic loader."};
  if (code == ENOENT)
    return Error{"cannot run " + program_ + ": command not found",
                 program_.find('/') != std::string::npos
                     ? "Check its path."
                     : "Check its spelling and PATH; write ./NAME for one in this folder."};
  return system_error("cannot run " + program_, code,
                      "Check that it is an executable file that this user may run.");
}

std::optional<int> Child::exit_status() {
  if (status_) return status_;
  std::optional<CommandEnd> end;
  if (CommandEnd reported; reports_) {
    const ssize_t size = ::recv(reports_.get(), &reported, sizeof reported, MSG_DONTWAIT);
    if (size == sizeof reported) end = reported;
    if (size == 0) reports_.reset();
  } else {
    end = reap_if_ended(pid_);
  }
  if (!end) return std::nullopt;
  cpu_time_ = end->cpu_time;
  return status_ = static_cast<int>(end->status);
}

void Child::pass_on(const SignalWatch::Signal& signal) {
  const bool has_arrived = witness_->was_sent_to_group(signal) && ::getpgid(pid_) == ::getpgrp();
  if (!has_arrived && !exit_status()) ::kill(pid_, signal.number);
  has_had_sigterm_ |= signal.number == SIGTERM;
}

void Child::terminate() {
  if (!std::exchange(has_had_sigterm_, true) && !exit_status()) ::kill(pid_, SIGTERM);
}

}  // namespace rootward
