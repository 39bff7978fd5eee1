#include "collectors/trace/constants.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <linux/futex.h>
#include <linux/perf_event.h>
#include <netinet/in.h>
#include <sched.h>
#include <sys/epoll.h>
#include <sys/file.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/random.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <cstdio>
#include <ctime>

namespace rootward::trace {
namespace {

constexpr u32 kWhole = ~u32{0};

std::vector<Constants::Named> signal_names() {
  std::vector<Constants::Named> names;
  for (u32 number = 1; number < NSIG; ++number)
    if (const char* name = ::sigabbrev_np(static_cast<int>(number)))
      names.push_back({std::string("SIG") + name, number});
  return names;
}

#define RW_NAMED(constant) \
  { #constant, static_cast < u32>(constant) }

std::vector<Constants> all_constants() {
  return {
      {"at", kWhole, {RW_NAMED(AT_FDCWD)}},
      {"open",
       O_ACCMODE,
       {RW_NAMED(O_RDONLY), RW_NAMED(O_WRONLY), RW_NAMED(O_RDWR)},
       {RW_NAMED(O_CREAT), RW_NAMED(O_EXCL), RW_NAMED(O_NOCTTY), RW_NAMED(O_TRUNC), RW_NAMED(O_APPEND),
        RW_NAMED(O_NONBLOCK), RW_NAMED(O_SYNC), RW_NAMED(O_DSYNC), RW_NAMED(O_ASYNC), RW_NAMED(O_DIRECT),
        RW_NAMED(O_NOFOLLOW), RW_NAMED(O_NOATIME), RW_NAMED(O_CLOEXEC), RW_NAMED(O_PATH), RW_NAMED(O_TMPFILE),
        RW_NAMED(O_DIRECTORY)}},
      {"fdflags", 0, {}, {RW_NAMED(O_NONBLOCK), RW_NAMED(O_DIRECT), RW_NAMED(O_CLOEXEC)}},
      {"atflags",
       0,
       {},
       {RW_NAMED(AT_SYMLINK_NOFOLLOW), RW_NAMED(AT_REMOVEDIR), RW_NAMED(AT_SYMLINK_FOLLOW),
        RW_NAMED(AT_NO_AUTOMOUNT), RW_NAMED(AT_EMPTY_PATH), RW_NAMED(AT_STATX_FORCE_SYNC),
        RW_NAMED(AT_STATX_DONT_SYNC), RW_NAMED(AT_RECURSIVE)}},
      {"accessflags", 0, {}, {RW_NAMED(AT_SYMLINK_NOFOLLOW), RW_NAMED(AT_EACCESS), RW_NAMED(AT_EMPTY_PATH)}},
      {"access", 0, {}, {RW_NAMED(F_OK), RW_NAMED(R_OK), RW_NAMED(W_OK), RW_NAMED(X_OK)}},
      {"rename", 0, {}, {RW_NAMED(RENAME_NOREPLACE), RW_NAMED(RENAME_EXCHANGE), RW_NAMED(RENAME_WHITEOUT)}},
      {"whence",
       kWhole,
       {RW_NAMED(SEEK_SET), RW_NAMED(SEEK_CUR), RW_NAMED(SEEK_END), RW_NAMED(SEEK_DATA),
        RW_NAMED(SEEK_HOLE)}},
      {"fcntl",
       kWhole,
       {RW_NAMED(F_DUPFD), RW_NAMED(F_GETFD), RW_NAMED(F_SETFD), RW_NAMED(F_GETFL), RW_NAMED(F_SETFL),
        RW_NAMED(F_GETLK), RW_NAMED(F_SETLK), RW_NAMED(F_SETLKW), RW_NAMED(F_SETOWN), RW_NAMED(F_GETOWN),
        RW_NAMED(F_OFD_GETLK), RW_NAMED(F_OFD_SETLK), RW_NAMED(F_OFD_SETLKW), RW_NAMED(F_DUPFD_CLOEXEC),
        RW_NAMED(F_SETPIPE_SZ), RW_NAMED(F_GETPIPE_SZ), RW_NAMED(F_ADD_SEALS), RW_NAMED(F_GET_SEALS)}},
      {"flock", 0, {}, {RW_NAMED(LOCK_SH), RW_NAMED(LOCK_EX), RW_NAMED(LOCK_UN), RW_NAMED(LOCK_NB)}},
      {"fadvise",
       kWhole,
       {RW_NAMED(POSIX_FADV_NORMAL), RW_NAMED(POSIX_FADV_RANDOM), RW_NAMED(POSIX_FADV_SEQUENTIAL),
        RW_NAMED(POSIX_FADV_WILLNEED), RW_NAMED(POSIX_FADV_DONTNEED), RW_NAMED(POSIX_FADV_NOREUSE)}},
      {"ioctl",
       kWhole,
       {RW_NAMED(TCGETS), RW_NAMED(TCSETS), RW_NAMED(TCSETSW), RW_NAMED(TCSETSF), RW_NAMED(TIOCGPGRP),
        RW_NAMED(TIOCSPGRP), RW_NAMED(TIOCGWINSZ), RW_NAMED(TIOCSWINSZ), RW_NAMED(TIOCSCTTY),
        RW_NAMED(FIONREAD), RW_NAMED(FIONBIO), RW_NAMED(FIOCLEX), RW_NAMED(FIONCLEX),
        RW_NAMED(PERF_EVENT_IOC_ENABLE), RW_NAMED(PERF_EVENT_IOC_DISABLE),
        RW_NAMED(PERF_EVENT_IOC_SET_OUTPUT), RW_NAMED(PERF_EVENT_IOC_ID)}},
      {"prot",
       0,
       {},
       {RW_NAMED(PROT_NONE), RW_NAMED(PROT_READ), RW_NAMED(PROT_WRITE), RW_NAMED(PROT_EXEC),
        RW_NAMED(PROT_GROWSDOWN)}},
      {"map",
       MAP_TYPE,
       {RW_NAMED(MAP_SHARED), RW_NAMED(MAP_PRIVATE), RW_NAMED(MAP_SHARED_VALIDATE)},
       {RW_NAMED(MAP_FIXED), RW_NAMED(MAP_ANONYMOUS), RW_NAMED(MAP_GROWSDOWN), RW_NAMED(MAP_DENYWRITE),
        RW_NAMED(MAP_LOCKED), RW_NAMED(MAP_NORESERVE), RW_NAMED(MAP_POPULATE), RW_NAMED(MAP_NONBLOCK),
        RW_NAMED(MAP_STACK), RW_NAMED(MAP_HUGETLB), RW_NAMED(MAP_FIXED_NOREPLACE)}},
      {"mremap", 0, {}, {RW_NAMED(MREMAP_MAYMOVE), RW_NAMED(MREMAP_FIXED), RW_NAMED(MREMAP_DONTUNMAP)}},
      {"msync", 0, {}, {RW_NAMED(MS_ASYNC), RW_NAMED(MS_INVALIDATE), RW_NAMED(MS_SYNC)}},
      {"madvise",
       kWhole,
       {RW_NAMED(MADV_NORMAL), RW_NAMED(MADV_RANDOM), RW_NAMED(MADV_SEQUENTIAL), RW_NAMED(MADV_WILLNEED),
        RW_NAMED(MADV_DONTNEED), RW_NAMED(MADV_FREE), RW_NAMED(MADV_REMOVE), RW_NAMED(MADV_DONTFORK),
        RW_NAMED(MADV_DOFORK), RW_NAMED(MADV_MERGEABLE), RW_NAMED(MADV_HUGEPAGE), RW_NAMED(MADV_NOHUGEPAGE),
        RW_NAMED(MADV_DONTDUMP), RW_NAMED(MADV_DODUMP), RW_NAMED(MADV_WIPEONFORK), RW_NAMED(MADV_COLD),
        RW_NAMED(MADV_PAGEOUT)}},
      {"memfd", 0, {}, {RW_NAMED(MFD_CLOEXEC), RW_NAMED(MFD_ALLOW_SEALING), RW_NAMED(MFD_HUGETLB)}},
      {"signal", kWhole, signal_names()},
      {"sigmask", kWhole, {RW_NAMED(SIG_BLOCK), RW_NAMED(SIG_UNBLOCK), RW_NAMED(SIG_SETMASK)}},
      {"clone",
       CSIGNAL,
       signal_names(),
       {RW_NAMED(CLONE_VM),
        RW_NAMED(CLONE_FS),
        RW_NAMED(CLONE_FILES),
        RW_NAMED(CLONE_SIGHAND),
        RW_NAMED(CLONE_PIDFD),
        RW_NAMED(CLONE_PTRACE),
        RW_NAMED(CLONE_VFORK),
        RW_NAMED(CLONE_PARENT),
        RW_NAMED(CLONE_THREAD),
        RW_NAMED(CLONE_NEWNS),
        RW_NAMED(CLONE_SYSVSEM),
        RW_NAMED(CLONE_SETTLS),
        RW_NAMED(CLONE_PARENT_SETTID),
        RW_NAMED(CLONE_CHILD_CLEARTID),
        RW_NAMED(CLONE_UNTRACED),
        RW_NAMED(CLONE_CHILD_SETTID),
        RW_NAMED(CLONE_NEWCGROUP),
        RW_NAMED(CLONE_NEWUTS),
        RW_NAMED(CLONE_NEWIPC),
        RW_NAMED(CLONE_NEWUSER),
        RW_NAMED(CLONE_NEWPID),
        RW_NAMED(CLONE_NEWNET),
        RW_NAMED(CLONE_IO)}},
      {"wait",
       0,
       {},
       {RW_NAMED(WNOHANG), RW_NAMED(WUNTRACED), RW_NAMED(WEXITED), RW_NAMED(WCONTINUED), RW_NAMED(WNOWAIT),
        RW_NAMED(__WALL)}},
      {"futex",
       static_cast<u32>(FUTEX_CMD_MASK),
       {RW_NAMED(FUTEX_WAIT), RW_NAMED(FUTEX_WAKE), RW_NAMED(FUTEX_REQUEUE), RW_NAMED(FUTEX_CMP_REQUEUE),
        RW_NAMED(FUTEX_WAKE_OP), RW_NAMED(FUTEX_LOCK_PI), RW_NAMED(FUTEX_UNLOCK_PI),
        RW_NAMED(FUTEX_TRYLOCK_PI), RW_NAMED(FUTEX_WAIT_BITSET), RW_NAMED(FUTEX_WAKE_BITSET),
        RW_NAMED(FUTEX_WAIT_REQUEUE_PI), RW_NAMED(FUTEX_CMP_REQUEUE_PI)},
       {RW_NAMED(FUTEX_PRIVATE_FLAG), RW_NAMED(FUTEX_CLOCK_REALTIME)}},
      {"clock",
       kWhole,
       {RW_NAMED(CLOCK_REALTIME), RW_NAMED(CLOCK_MONOTONIC), RW_NAMED(CLOCK_PROCESS_CPUTIME_ID),
        RW_NAMED(CLOCK_THREAD_CPUTIME_ID), RW_NAMED(CLOCK_MONOTONIC_RAW), RW_NAMED(CLOCK_REALTIME_COARSE),
        RW_NAMED(CLOCK_MONOTONIC_COARSE), RW_NAMED(CLOCK_BOOTTIME), RW_NAMED(CLOCK_TAI)}},
      {"timer", 0, {}, {RW_NAMED(TIMER_ABSTIME)}},
      {"rlimit",
       kWhole,
       {RW_NAMED(RLIMIT_CPU), RW_NAMED(RLIMIT_FSIZE), RW_NAMED(RLIMIT_DATA), RW_NAMED(RLIMIT_STACK),
        RW_NAMED(RLIMIT_CORE), RW_NAMED(RLIMIT_RSS), RW_NAMED(RLIMIT_NPROC), RW_NAMED(RLIMIT_NOFILE),
        RW_NAMED(RLIMIT_MEMLOCK), RW_NAMED(RLIMIT_AS), RW_NAMED(RLIMIT_LOCKS), RW_NAMED(RLIMIT_SIGPENDING),
        RW_NAMED(RLIMIT_MSGQUEUE), RW_NAMED(RLIMIT_NICE), RW_NAMED(RLIMIT_RTPRIO), RW_NAMED(RLIMIT_RTTIME)}},
      {"prctl",
       kWhole,
       {RW_NAMED(PR_SET_PDEATHSIG), RW_NAMED(PR_GET_DUMPABLE), RW_NAMED(PR_SET_DUMPABLE),
        RW_NAMED(PR_SET_KEEPCAPS), RW_NAMED(PR_SET_NAME), RW_NAMED(PR_GET_NAME), RW_NAMED(PR_SET_SECCOMP),
        RW_NAMED(PR_CAPBSET_READ), RW_NAMED(PR_CAPBSET_DROP), RW_NAMED(PR_SET_TIMERSLACK),
        RW_NAMED(PR_SET_CHILD_SUBREAPER), RW_NAMED(PR_SET_NO_NEW_PRIVS), RW_NAMED(PR_CAP_AMBIENT),
        RW_NAMED(PR_SET_VMA)}},
      {"family",
       kWhole,
       {RW_NAMED(AF_UNSPEC), RW_NAMED(AF_UNIX), RW_NAMED(AF_INET), RW_NAMED(AF_INET6), RW_NAMED(AF_NETLINK),
        RW_NAMED(AF_PACKET), RW_NAMED(AF_BLUETOOTH), RW_NAMED(AF_ALG), RW_NAMED(AF_VSOCK), RW_NAMED(AF_XDP)}},
      {"socket",
       0xf,
       {RW_NAMED(SOCK_STREAM), RW_NAMED(SOCK_DGRAM), RW_NAMED(SOCK_RAW), RW_NAMED(SOCK_SEQPACKET)},
       {RW_NAMED(SOCK_NONBLOCK), RW_NAMED(SOCK_CLOEXEC)}},
      {"msg",
       0,
       {},
       {RW_NAMED(MSG_OOB), RW_NAMED(MSG_PEEK), RW_NAMED(MSG_DONTROUTE), RW_NAMED(MSG_TRUNC),
        RW_NAMED(MSG_DONTWAIT), RW_NAMED(MSG_EOR), RW_NAMED(MSG_WAITALL), RW_NAMED(MSG_ERRQUEUE),
        RW_NAMED(MSG_NOSIGNAL), RW_NAMED(MSG_MORE), RW_NAMED(MSG_ZEROCOPY), RW_NAMED(MSG_CMSG_CLOEXEC)}},
      {"shutdown", kWhole, {RW_NAMED(SHUT_RD), RW_NAMED(SHUT_WR), RW_NAMED(SHUT_RDWR)}},
      {"level",
       kWhole,
       {RW_NAMED(SOL_IP), RW_NAMED(SOL_SOCKET), RW_NAMED(SOL_IPV6), RW_NAMED(SOL_PACKET),
        RW_NAMED(SOL_NETLINK)}},
      {"epoll", kWhole, {RW_NAMED(EPOLL_CTL_ADD), RW_NAMED(EPOLL_CTL_DEL), RW_NAMED(EPOLL_CTL_MOD)}},
      {"random", 0, {}, {RW_NAMED(GRND_NONBLOCK), RW_NAMED(GRND_RANDOM), RW_NAMED(GRND_INSECURE)}},
      {"perf",
       0,
       {},
       {RW_NAMED(PERF_FLAG_FD_NO_GROUP), RW_NAMED(PERF_FLAG_FD_OUTPUT), RW_NAMED(PERF_FLAG_PID_CGROUP),
        RW_NAMED(PERF_FLAG_FD_CLOEXEC)}},
  };
}

#undef RW_NAMED

// The kernel's own errors for a call that a signal interrupted, which the program never sees.
constexpr int kFirstRestartCode = 512;
constexpr std::string_view kRestartNames[] = {"ERESTARTSYS", "ERESTARTNOINTR", "ERESTARTNOHAND", "",
                                              "ERESTART_RESTARTBLOCK"};

std::string_view restart_name(int code) {
  const auto index = static_cast<std::size_t>(code - kFirstRestartCode);
  return index < std::size(kRestartNames) ? kRestartNames[index] : "";
}

}  // namespace

std::string Constants::spell(u32 value) const {
  std::string text;
  u32 rest = value;
  const auto add = [&](const Named& named) {
    text.append(text.empty() ? "" : "|").append(named.name);
    rest &= ~named.value;
  };
  const auto choice = std::find_if(choices.begin(), choices.end(),
                                   [&](const Named& named) { return named.value == (value & choice_mask); });
  if (choice != choices.end()) add(*choice);
  for (const Named& flag : flags)
    if (flag.value == 0 ? value == 0 : (rest & flag.value) == flag.value) add(flag);
  if (text.empty() && (choice_mask == kWhole || value == 0)) return std::to_string(static_cast<i32>(value));
  return rest == 0 ? text : fmt::format("{}{}{:#x}", text, text.empty() ? "" : "|", rest);
}

const Constants* find_constants(std::string_view key) {
  static const std::vector<Constants> all = all_constants();
  const auto found =
      std::find_if(all.begin(), all.end(), [&](const Constants& each) { return each.key == key; });
  return found != all.end() ? &*found : nullptr;
}

std::string errno_name(int code) {
  if (const char* name = ::strerrorname_np(code)) return name;
  return restart_name(code).empty() ? "E" + std::to_string(code) : std::string(restart_name(code));
}

std::string_view errno_text(int code) {
  if (const char* text = ::strerrordesc_np(code)) return text;
  return restart_name(code).empty() ? "Unknown error" : "Interrupted, and may be restarted";
}

}  // namespace rootward::trace
