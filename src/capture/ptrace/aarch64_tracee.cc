// Before a stop, the kernel forgets that the thread was in a call, and has already decided whether to restart
// it. The result has replaced the first argument.
#ifdef __aarch64__

#include <elf.h>
#include <fmt/core.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <unistd.h>

#include <cerrno>
#include <csignal>

#include "capture/ptrace/tracee.h"
#include "os/process_status.h"
#include "process/live_process.h"

namespace rootward::ptracing {
namespace {

constexpr unsigned kCallNumber = 8;
constexpr i64 kEpollPwait2 = 441;  // It is newer than some C libraries.

// The kernel tells the arguments only at a stop that it takes for a call's entry, and it goes by the stop's
// siginfo. Setting the call's number, after which /proc would show them, overwrites the first on newer
// kernels.
std::optional<u64> first_argument_of_last_call(i32 tid) {
  constexpr int kGetCallInfo = 0x420e;  // PTRACE_GET_SYSCALL_INFO, of Linux 5.3.
  constexpr std::size_t kFirstArgumentWord = 4;
  siginfo_t real{};
  if (!request(PTRACE_GETSIGINFO, tid, 0, reinterpret_cast<u64>(&real))) return std::nullopt;
  siginfo_t at_entry{};
  at_entry.si_signo = SIGTRAP;
  at_entry.si_code = SIGTRAP | PTRACE_EVENT_SECCOMP << 8;
  request(PTRACE_SETSIGINFO, tid, 0, reinterpret_cast<u64>(&at_entry));
  std::array<u64, kFirstArgumentWord + 1> info{};
  const i64 size = ::syscall(SYS_ptrace, i64{kGetCallInfo}, i64{tid}, sizeof info, info.data());
  request(PTRACE_SETSIGINFO, tid, 0, reinterpret_cast<u64>(&real));
  return size >= i64{sizeof info} ? std::optional(info[kFirstArgumentWord]) : std::nullopt;
}

// After a handler, the thread has the registers of the call that was interrupted, but its last call was
// rt_sigreturn. The frame that they came from still lies below the stack pointer.
bool has_returned_from_handler(i32 tid, const user_regs_struct& general) {
  constexpr u64 kPage = 4096;
  constexpr u64 kLargestFrame = 16 << 10;
  const std::string_view saved(reinterpret_cast<const char*>(&general), offsetof(user_regs_struct, pstate));
  std::vector<u8> below(kLargestFrame);
  for (; !below.empty(); below.resize(below.size() - kPage))
    if (read_process_memory(tid, general.sp - below.size(), below) == below.size()) break;
  return as_text(below).find(saved) != std::string_view::npos;
}

// The frame of a handler that ran on a signal stack cannot be found. What it left as the first argument is
// hardly ever a descriptor that the call could have waited on.
bool could_have_waited(i32 tid, const SystemCall& call) {
  std::array<char, 32> link{};
  const std::string path = fmt::format("/proc/{}/fd/{}", tid, call.arguments[0]);
  const std::string_view file(link.data(),
                              std::max<ssize_t>(::readlink(path.c_str(), link.data(), link.size()), 0));
  switch (call.number) {
    case SYS_epoll_pwait:
    case kEpollPwait2: return file == "anon_inode:[eventpoll]";
    case SYS_read:
    case SYS_readv:
    case SYS_write:
    case SYS_writev:
    case SYS_accept:
    case SYS_accept4:
    case SYS_connect:
    case SYS_recvfrom:
    case SYS_recvmsg:
    case SYS_sendto:
    case SYS_sendmsg: return file.starts_with("socket:");
    default: return true;
  }
}

bool has_handler_to_run(i32 tid) {
  const ProcessStatus status(std::to_string(tid));
  const auto set = [&](std::string_view name) { return status.last_number(name, 16).value_or(0); };
  return ((set("SigPnd") | set("ShdPnd")) & ~set("SigBlk") & set("SigCgt")) != 0;
}

}  // namespace

std::optional<ThreadRegisters> read_registers(i32 tid) {
  ThreadRegisters registers;
  iovec general{&registers.general, sizeof registers.general};
  iovec tls{&registers.tls_base, sizeof registers.tls_base};
  if (!request(PTRACE_GETREGSET, tid, NT_PRSTATUS, reinterpret_cast<u64>(&general)) ||
      general.iov_len != sizeof registers.general ||
      !request(PTRACE_GETREGSET, tid, NT_ARM_TLS, reinterpret_cast<u64>(&tls)))
    return std::nullopt;
  return registers;
}

std::optional<SystemCall> call_being_left(i32 tid, const ThreadRegisters& registers) {
  const user_regs_struct& r = registers.general;
  std::array<char, 8> code{};
  if (!peek(tid, r.pc - kCallInstruction.size(), code.data(), code.size())) return std::nullopt;
  const std::string_view around(code.data(), code.size());
  SystemCall call{static_cast<i64>(r.regs[kCallNumber]), {}, kRestartedCall};
  std::copy_n(r.regs, call.arguments.size(), call.arguments.begin());
  if (around.ends_with(kCallInstruction)) return call;
  if (!around.starts_with(kCallInstruction)) return std::nullopt;

  call.result = result_in(registers);
  const std::optional<u64> first = first_argument_of_last_call(tid);
  if (!first || has_returned_from_handler(tid, r)) return std::nullopt;
  call.arguments[0] = *first;
  return call.result != -EINTR || could_have_waited(tid, call) ? std::optional(call) : std::nullopt;
}

i64 result_in(const ThreadRegisters& registers) { return static_cast<i64>(registers.general.regs[0]); }

ThreadRegisters with_result(ThreadRegisters registers, i64 result) {
  registers.general.regs[0] = result;
  return registers;
}

ThreadRegisters about_to_call(ThreadRegisters registers, u64 address, const SystemCall& call) {
  registers.general.pc = address;
  registers.general.regs[kCallNumber] = call.number;
  std::copy(call.arguments.begin(), call.arguments.end(), registers.general.regs);
  return registers;
}

void restart_call(i32 tid, const ThreadRegisters& registers, const SystemCall& call) {
  if (has_handler_to_run(tid)) return;
  // Setting the mask ends one that epoll_pwait has lent. A signal that only that mask lets in then waits for
  // the call, and cannot slip in before it.
  if (u64 mask = 0; request(PTRACE_GETSIGMASK, tid, sizeof mask, reinterpret_cast<u64>(&mask)))
    request(PTRACE_SETSIGMASK, tid, sizeof mask, reinterpret_cast<u64>(&mask));
  write_registers(tid, about_to_call(registers, registers.general.pc - kCallInstruction.size(), call));
}

}  // namespace rootward::ptracing

#endif
