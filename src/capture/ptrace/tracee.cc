#include "capture/ptrace/tracee.h"

#include <elf.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <unistd.h>

#include <csignal>

#include "bpf/wire.h"
#include "capture/processor.h"
#include "os/process_status.h"

namespace rootward::ptracing {

bool request(int what, i32 tid, u64 address, u64 data) {
  return ::syscall(SYS_ptrace, i64{what}, i64{tid}, address, data) == 0;
}

bool peek(i32 tid, u64 address, void* into, std::size_t size) {
  for (std::size_t done = 0; done < size; done += sizeof(u64))
    if (!request(PTRACE_PEEKDATA, tid, address + done, reinterpret_cast<u64>(into) + done)) return false;
  return true;
}

bool poke(i32 tid, u64 address, const void* from, std::size_t size) {
  for (std::size_t done = 0; done < size; done += sizeof(u64))
    if (!request(PTRACE_POKEDATA, tid, address + done, load<u64>(static_cast<const u8*>(from) + done)))
      return false;
  return true;
}

bool write_registers(i32 tid, const ThreadRegisters& registers) {
  user_regs_struct general = registers.general;
  iovec set{&general, sizeof general};
  return request(PTRACE_SETREGSET, tid, NT_PRSTATUS, reinterpret_cast<u64>(&set));
}

// The registers that ptrace gives start like the kernel's own structure, which a BPF sample has.
Capture capture_with(const ThreadRegisters& registers) {
  rw_sample header{};
  std::memcpy(header.registers, &registers.general,
              std::min(sizeof header.registers, sizeof registers.general));
  Capture capture;
  host::read_registers(header, capture);
  capture.tls_base = registers.tls_base;
  return capture;
}

bool is_ignored(i32 tid, int signal) {
  const ProcessStatus status(std::to_string(tid));
  const auto is_among = [&](std::string_view set) {
    return (status.last_number(set, 16).value_or(0) >> (signal - 1) & 1) != 0;
  };
  const bool is_harmless = signal == SIGCHLD || signal == SIGURG || signal == SIGWINCH || signal == SIGCONT;
  return is_among("SigIgn") || (is_harmless && !is_among("SigCgt"));
}

}  // namespace rootward::ptracing
