// What a tracer can read and change in a thread that it has stopped. The parts that depend on the processor
// are in x86_64_tracee.cc or aarch64_tracee.cc.
#pragma once

#include <sys/user.h>

#include "model/capture.h"

namespace rootward::ptracing {

struct ThreadRegisters {
  user_regs_struct general{};
  u64 tls_base = 0;
};

struct SystemCall {
  i64 number = 0;
  std::array<u64, 6> arguments{};
  i64 result = 0;
};

// ptrace(2) with plain numbers. False if it failed, and errno then says why.
bool request(int what, i32 tid, u64 address = 0, u64 data = 0);

// Sizes are multiples of 8.
bool peek(i32 tid, u64 address, void* into, std::size_t size);
bool poke(i32 tid, u64 address, const void* from, std::size_t size);

// Nothing if the thread has gone, or runs a 32-bit program.
std::optional<ThreadRegisters> read_registers(i32 tid);
bool write_registers(i32 tid, const ThreadRegisters& registers);

// With its registers and TLS base, and no memory yet.
Capture capture_with(const ThreadRegisters& registers);

// Whether the signal would have had no effect on the thread's process, had we not been tracing it.
bool is_ignored(i32 tid, int signal);

// Where a signal frame's ucontext holds the stack pointer of the code that was interrupted.
constexpr u64 kInterruptedSpOffset = kHostArch == Arch::x86_64 ? 160 : 432;

constexpr std::string_view kCallInstruction =
    kHostArch == Arch::x86_64 ? std::string_view("\x0f\x05") : std::string_view("\x01\x00\x00\xd4", 4);

// The result of a call that the kernel is going to restart by itself.
constexpr i64 kRestartedCall = -512;

// The system call that the thread was stopped on its way out of.
std::optional<SystemCall> call_being_left(i32 tid, const ThreadRegisters& registers);

i64 result_in(const ThreadRegisters& registers);
ThreadRegisters with_result(ThreadRegisters registers, i64 result);

// The registers with which the thread makes `call` next, through the instruction at `address`.
ThreadRegisters about_to_call(ThreadRegisters registers, u64 address, const SystemCall& call);

// Has the thread make the call that it is leaving again, unless a signal's handler is to run first.
void restart_call(i32 tid, const ThreadRegisters& registers, const SystemCall& call);

}  // namespace rootward::ptracing
