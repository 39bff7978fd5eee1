#ifdef __x86_64__

#include <elf.h>
#include <sys/ptrace.h>
#include <sys/uio.h>

#include "capture/ptrace/tracee.h"

namespace rootward::ptracing {
namespace {

constexpr u64 kInNoCall = ~u64{0};
constexpr i64 kRestartUnlessHandled = -514;  // ERESTARTNOHAND
constexpr i64 kLastRestartCode = -516;

}  // namespace

std::optional<ThreadRegisters> read_registers(i32 tid) {
  ThreadRegisters registers;
  iovec set{&registers.general, sizeof registers.general};
  if (!request(PTRACE_GETREGSET, tid, NT_PRSTATUS, reinterpret_cast<u64>(&set)) ||
      set.iov_len != sizeof registers.general)
    return std::nullopt;
  registers.tls_base = registers.general.fs_base;
  return registers;
}

std::optional<SystemCall> call_being_left(i32 tid, const ThreadRegisters& registers) {
  const user_regs_struct& r = registers.general;
  // A call through int 0x80 has other numbers and registers.
  std::array<char, 8> code{};
  if (static_cast<i64>(r.orig_rax) < 0 || !peek(tid, r.rip - code.size(), code.data(), code.size()) ||
      !std::string_view(code.data(), code.size()).ends_with(kCallInstruction))
    return std::nullopt;
  const i64 result = result_in(registers);
  return SystemCall{static_cast<i64>(r.orig_rax),
                    {r.rdi, r.rsi, r.rdx, r.r10, r.r8, r.r9},
                    result <= kRestartedCall && result >= kLastRestartCode ? kRestartedCall : result};
}

i64 result_in(const ThreadRegisters& registers) { return static_cast<i64>(registers.general.rax); }

ThreadRegisters with_result(ThreadRegisters registers, i64 result) {
  registers.general.rax = result;
  return registers;
}

ThreadRegisters about_to_call(ThreadRegisters registers, u64 address, const SystemCall& call) {
  user_regs_struct& r = registers.general;
  r.rip = address;
  r.rax = call.number;
  r.orig_rax = kInNoCall;
  r.rdi = call.arguments[0];
  r.rsi = call.arguments[1];
  r.rdx = call.arguments[2];
  r.r10 = call.arguments[3];
  r.r8 = call.arguments[4];
  r.r9 = call.arguments[5];
  return registers;
}

// The kernel looks at the result only after the stop, once it knows whether a handler runs.
void restart_call(i32 tid, const ThreadRegisters& registers, const SystemCall& /*call*/) {
  write_registers(tid, with_result(registers, kRestartUnlessHandled));
}

}  // namespace rootward::ptracing

#endif
