#include "os/timed_helper.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <csignal>

#include "os/file.h"

namespace rootward {
namespace {

// A helper that is stuck must not hold on to our probes, or to the pipe that our caller reads.
void close_all_but(std::vector<int> kept) {
  std::sort(kept.begin(), kept.end());
  int next = 0;
  for (const int fd : kept) {
    if (fd > next && ::syscall(SYS_close_range, next, fd - 1, 0) != 0)
      while (next < fd) ::close(next++);
    next = std::max(next, fd + 1);
  }
  ::closefrom(next);
}

}  // namespace

bool run_in_timed_helper(std::vector<int> kept,
                         const std::function<void(const std::function<void()>&)>& work) {
  constexpr int kPatienceMilliseconds = 3000;
  int ends[2];
  if (::pipe2(ends, O_CLOEXEC) != 0) return false;
  const UniqueFd heartbeats(ends[0]);
  UniqueFd its_end(ends[1]);
  const pid_t helper = ::fork();
  if (helper < 0) return false;
  if (helper == 0) {
    kept.push_back(its_end.get());
    close_all_but(std::move(kept));
    work([&] {
      if (write_all(its_end.get(), ".") != 0) ::_exit(1);
    });
    ::_exit(write_all(its_end.get(), "!"));
  }
  its_end.reset();
  char last = 0;
  for (pollfd readable{heartbeats.get(), POLLIN}; last != '!';) {
    const int ready = ::poll(&readable, 1, kPatienceMilliseconds);
    if (ready < 0 && errno == EINTR) continue;
    if (ready != 1 || ::read(heartbeats.get(), &last, 1) != 1) break;
  }
  if (last != '!') ::kill(helper, SIGKILL);
  ::waitpid(helper, nullptr, last == '!' ? 0 : WNOHANG);
  return last == '!';
}

}  // namespace rootward
