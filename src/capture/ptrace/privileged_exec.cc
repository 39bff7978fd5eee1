#include "capture/ptrace/privileged_exec.h"

#include <elf.h>
#include <fmt/core.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/xattr.h>

#include <climits>

#include "base/byte_reader.h"
#include "capture/processor.h"
#include "capture/ptrace/tracee.h"
#include "process/live_process.h"

namespace rootward::ptracing {
namespace {

u64 auxiliary_value(i32 tid, u64 type) {
  const std::string entries = read_file_or_empty(fmt::format("/proc/{}/auxv", tid));
  for (ByteReader reader(as_bytes(entries)); reader.remaining() >= 2 * sizeof(u64);) {
    const auto found = reader.read<u64>();
    if (const auto value = reader.read<u64>(); found == type) return value;
  }
  return 0;
}

std::string bytes_at(i32 tid, u64 address, std::size_t most) {
  std::string bytes(most, '\0');
  bytes.resize(read_process_memory(tid, address, {reinterpret_cast<u8*>(bytes.data()), bytes.size()}));
  return bytes;
}

bool names_own_program(i32 tid, u64 address) {
  const std::string text = bytes_at(tid, address, PATH_MAX);
  const std::string path = text.substr(0, text.find('\0'));
  struct stat named {};
  struct stat own {};
  return ::stat(fmt::format("/proc/{}/{}/{}", tid, path.starts_with('/') ? "root" : "cwd", path).c_str(),
                &named) == 0 &&
         ::stat(fmt::format("/proc/{}/exe", tid).c_str(), &own) == 0 && named.st_dev == own.st_dev &&
         named.st_ino == own.st_ino;
}

// The address of a path that leads to the thread's program. That of a script does not, but the kernel has
// made its interpreter's the first argument.
u64 path_of_program(i32 tid, u64 sp) {
  u64 first_argument = 0;
  peek(tid, sp + sizeof(u64), &first_argument, sizeof first_argument);
  for (const u64 address : {auxiliary_value(tid, AT_EXECFN), first_argument})
    if (names_own_program(tid, address)) return address;
  constexpr std::array<char, 16> kOwnProgram{"/proc/self/exe"};
  poke(tid, sp - kOwnProgram.size(), kOwnProgram.data(), kOwnProgram.size());
  return sp - kOwnProgram.size();
}

}  // namespace

bool runs_privileged_file(i32 tid) {
  const std::string path = fmt::format("/proc/{}/exe", tid);
  struct stat status {};
  return ::stat(path.c_str(), &status) == 0 &&
         ((status.st_mode & (S_ISUID | S_ISGID)) != 0 ||
          ::getxattr(path.c_str(), "security.capability", nullptr, 0) > 0);
}

void prepare_to_exec_again(i32 tid) {
  const std::optional<ThreadRegisters> registers = read_registers(tid);
  if (!registers) return;
  const u64 sp = capture_with(*registers).registers[host::kStackPointer];
  const u64 vdso = auxiliary_value(tid, AT_SYSINFO_EHDR);
  const std::size_t instruction = bytes_at(tid, vdso, 8192).find(kCallInstruction);
  u64 count = 0;
  if (instruction == std::string::npos || !peek(tid, sp, &count, sizeof count)) return;
  const u64 arguments = sp + sizeof count;
  const u64 environment = arguments + (count + 1) * sizeof(u64);
  write_registers(tid, about_to_call(*registers, vdso + instruction,
                                     {SYS_execve, {path_of_program(tid, sp), arguments, environment}}));
}

}  // namespace rootward::ptracing
