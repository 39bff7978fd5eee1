// step_java PID TID LIBJVM ADDRESS STEPS BURST
//
// Single-steps a JVM's thread in bursts, and walks its stack at each instruction of
// generated code. Samples fall on few of the instructions between two methods; this
// meets them all. Prints folded stacks. ADDRESS, in hex, is where LIBJVM is loaded.
//
// The free part of the stack is kept full of a return address, so that a walk
// that trusts a slot which was never written goes wrong each time, and not by chance.
#include <elf.h>
#include <fmt/core.h>
#include <sys/ptrace.h>
#include <sys/uio.h>
#include <sys/user.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <map>

#include "../unit/hotspot/bare_host.h"
#include "base/text.h"
#include "runtimes/hotspot/target.h"
#include "runtimes/list.h"
#include "unwind/frame_rule.h"

namespace rootward {
namespace {

class SteppedJvm final : public hotspot::BareHost {
 public:
  explicit SteppedJvm(i32 pid) : pid_(pid) {}

  std::size_t read(u64 address, std::span<u8> into) override {
    const iovec local{into.data(), into.size()};
    const iovec remote{reinterpret_cast<void*>(address), into.size()};
    return std::max<ssize_t>(process_vm_readv(pid_, &local, 1, &remote, 1, 0), 0);
  }

  bool is_code(u64 address) override { return !hotspot::Target(*this).exactly(address, 1).empty(); }

 private:
  i32 pid_;
};

std::string walk_thread(i32 tid, const Registers& now, SteppedJvm& jvm, Runtime& runtime) {
  Cursor cursor{now};
  const u64 lowest = now[abi_of(kHostArch).sp] - (kHostArch == Arch::x86_64 ? 128 : 0);
  const std::string stack = hotspot::Target(jvm).up_to(lowest, 8 << 10);
  const Segment segment{lowest, as_bytes(stack)};

  std::vector<FrameId> frames;
  runtime.begin({}, monotonic_now(), tid);
  bool reached_c = true;
  while (reached_c && runtime.claims(cursor.registers.pc))
    reached_c = runtime.step(cursor, Memory({&segment, 1}), frames).kind == Step::moved;
  std::string text = reached_c ? "whole" : fmt::format("lost at {:#x}", now.pc);
  std::reverse(frames.begin(), frames.end());
  for (const FrameId frame : frames)
    for (const FrameDescription::Line& line : jvm.frames[frame].lines) text += ';' + line.function;
  return text;
}

// The return address, if the instruction at `previous_pc` was a call.
std::optional<u64> return_address(const Registers& now, u64 previous_pc, SteppedJvm& jvm) {
  constexpr u64 kLongestCall = 8;
  const u64 address =
      kHostArch == Arch::x86_64 ? hotspot::Target(jvm).value(now[x86_64::rsp]) : now[aarch64::lr];
  const bool follows = address > previous_pc && address <= previous_pc + kLongestCall && address != now.pc;
  return follows ? std::optional(address) : std::nullopt;
}

// Generated code keeps nothing below the stack pointer. What it has just popped is left there.
void litter_free_stack(i32 tid, const Registers& now, u64 decoy) {
  constexpr u64 kJustPopped = 16;
  std::array<u64, 512> litter{};
  litter.fill(decoy);
  const u64 end = (now[abi_of(kHostArch).sp] - kJustPopped) & ~u64{7};
  const iovec local{litter.data(), sizeof litter};
  const iovec remote{reinterpret_cast<void*>(end - sizeof litter), sizeof litter};
  process_vm_writev(tid, &local, 1, &remote, 1, 0);
}

// The signal that the thread is due, if any. The JVM raises some on purpose.
std::optional<long> wait_for_stop(i32 tid) {
  int status = 0;
  if (waitpid(tid, &status, __WALL) != tid || !WIFSTOPPED(status)) return std::nullopt;
  return WSTOPSIG(status) == SIGTRAP ? 0 : WSTOPSIG(status);
}

#ifdef __aarch64__
Registers registers_after(i32 tid, u64 /*previous_pc*/) {
  user_regs_struct now{};
  iovec into{&now, sizeof now};
  ptrace(PTRACE_GETREGSET, tid, NT_PRSTATUS, &into);
  Registers registers;
  registers.pc = now.pc;
  for (unsigned number = 0; number < aarch64::sp; ++number) registers.set(number, now.regs[number]);
  registers.set(aarch64::sp, now.sp);
  return registers;
}
#else
// The thread's registers. The JVM's stubs save and restore the flags, and the trap
// flag must not stay behind in either place.
Registers registers_after(i32 tid, u64 previous_pc) {
  constexpr long kTrapFlag = 0x100;
  constexpr u8 kPushFlags = 0x9c;
  user_regs_struct now{};
  ptrace(PTRACE_GETREGS, tid, nullptr, &now);
  if (static_cast<u8>(ptrace(PTRACE_PEEKTEXT, tid, previous_pc, nullptr)) == kPushFlags &&
      now.rip == previous_pc + 1)
    ptrace(PTRACE_POKEDATA, tid, now.rsp, ptrace(PTRACE_PEEKDATA, tid, now.rsp, nullptr) & ~kTrapFlag);
  now.eflags &= ~kTrapFlag;
  ptrace(PTRACE_SETREGS, tid, nullptr, &now);
  Registers registers;
  registers.pc = now.rip;
  unsigned number = 0;
  for (const u64 value : {now.rax, now.rdx, now.rcx, now.rbx, now.rsi, now.rdi, now.rbp, now.rsp, now.r8,
                          now.r9, now.r10, now.r11, now.r12, now.r13, now.r14, now.r15})
    registers.set(number++, value);
  return registers;
}
#endif

int step_java(char** arguments) {
  const auto number = [&](int index, int base = 10) {
    return parse_unsigned(arguments[index], base).value_or(0);
  };
  const i32 tid = static_cast<i32>(number(2));
  SteppedJvm jvm(static_cast<i32>(number(1)));
  const Result<std::shared_ptr<Binary>> libjvm = open_binary(arguments[3]);
  if (!libjvm) return 1;
  const auto images = recognise_runtimes(built_in_runtimes(), **libjvm);
  const std::unique_ptr<Runtime> runtime =
      images.empty() ? nullptr : images[0]->attach({*libjvm, number(4, 16)}, jvm);
  std::map<std::string, u64> counts;
  u64 decoy = 0;
  for (u64 walks = 0; runtime != nullptr && walks < number(5);) {
    if (ptrace(PTRACE_SEIZE, tid, nullptr, nullptr) != 0) return 1;
    ptrace(PTRACE_INTERRUPT, tid, nullptr, nullptr);
    std::optional<long> signal = wait_for_stop(tid);
    Registers now = registers_after(tid, 0);
    for (u64 step = 0; signal && step < number(6) && walks < number(5); ++step) {
      const u64 pc = now.pc;
      const bool is_generated = runtime->claims(pc);
      if (is_generated) {
        litter_free_stack(tid, now, decoy);
        ++counts[walk_thread(tid, now, jvm, *runtime)];
        ++walks;
      }
      ptrace(PTRACE_SINGLESTEP, tid, nullptr, *signal);
      signal = wait_for_stop(tid);
      now = registers_after(tid, pc);
      if (is_generated && runtime->claims(now.pc)) decoy = return_address(now, pc, jvm).value_or(decoy);
    }
    ptrace(PTRACE_DETACH, tid, nullptr, signal.value_or(0));
    usleep(1000);
  }

  for (const auto& [stack, count] : counts) fmt::print("{} {}\n", stack, count);
  return 0;
}

}  // namespace
}  // namespace rootward

int main(int count, char** arguments) { return count == 7 ? rootward::step_java(arguments) : 2; }
