// The registers of a thread under ptrace, and what its next instruction does, on this processor.
#pragma once

#include <elf.h>
#include <sys/ptrace.h>
#include <sys/uio.h>
#include <sys/user.h>

#include "isa/aarch64/decoder.h"
#include "isa/x86_64/decoder.h"
#include "process/live_process.h"

namespace rootward {

struct SteppedThread {
  struct Next {
    bool calls = false;
    bool may_leave = false;  // One frame or many.
    std::optional<u64> system_call{};
    u32 may_write = ~u32{0};  // A bit for each register.
  };

  void transfer_registers(__ptrace_request how) {
    iovec room{&regs, sizeof regs};
    ptrace(how, pid, NT_PRSTATUS, &room);
  }

#ifdef __aarch64__
  static long with_breakpoint(long code) { return (code & ~0xffffffffL) | 0xd4200000; }
  u64 pc() const { return regs.pc; }
  u64 sp() const { return regs.sp; }
  void set_pc(u64 address) { regs.pc = address; }

  // These two are for a function's entry. The slot is where x86-64 would have the address.
  u64 return_address() const { return regs.regs[aarch64::lr]; }
  u64 return_slot() const { return regs.sp - 8; }

  Next next() const {
    const Instruction instruction =
        aarch64::decode_word(static_cast<u32>(ptrace(PTRACE_PEEKTEXT, pid, pc(), 0)));
    const bool is_long_jump = instruction.flow == Flow::indirect_jump && instruction.base == aarch64::lr;
    return {instruction.is_call(), instruction.flow == Flow::ret || is_long_jump,
            instruction.flow == Flow::system_call && !instruction.ends_path()
                ? std::optional<u64>(regs.regs[8])
                : std::nullopt,
            instruction.written | (instruction.kind == instruction.hint ? 1U << aarch64::lr : 0)};
  }

  void copy_registers(Registers& to) const {
    for (unsigned number = 0; number < aarch64::sp; ++number) to.set(number, regs.regs[number]);
    to.set(aarch64::sp, regs.sp);
  }
#else
  static long with_breakpoint(long code) { return (code & ~0xffL) | 0xcc; }
  u64 pc() const { return regs.rip; }
  u64 sp() const { return regs.rsp; }
  void set_pc(u64 address) { regs.rip = address; }

  u64 return_address() const { return ptrace(PTRACE_PEEKDATA, pid, regs.rsp, 0); }
  u64 return_slot() const { return regs.rsp; }

  Next next() const {
    std::array<u8, 15> code{};
    x86_64::Details details{};
    x86_64::decode_with_details(Bytes(code).first(read_process_memory(pid, pc(), code)), details);
    const ZydisMnemonic name = details.mnemonic;
    return {name == ZYDIS_MNEMONIC_CALL, name == ZYDIS_MNEMONIC_RET || name == ZYDIS_MNEMONIC_JMP,
            name == ZYDIS_MNEMONIC_SYSCALL ? std::optional<u64>(regs.rax) : std::nullopt};
  }

  void copy_registers(Registers& to) const {
    const u64 values[] = {regs.rax, regs.rdx, regs.rcx, regs.rbx, regs.rsi, regs.rdi, regs.rbp, regs.rsp,
                          regs.r8,  regs.r9,  regs.r10, regs.r11, regs.r12, regs.r13, regs.r14, regs.r15};
    for (unsigned number = 0; number < std::size(values); ++number) to.set(number, values[number]);
  }
#endif

  i32 pid = 0;
  user_regs_struct regs{};
};

}  // namespace rootward
