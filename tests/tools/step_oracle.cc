// step_oracle (first|entry) PROGRAM: single-steps a program, keeps its true stack from the calls and
// returns that it executes, and compares the unwinder's answer at every instruction. It starts at
// the first instruction or at the program's own entry, and interrupts it with SIGUSR2 now and then.
#include <elf.h>
#include <fmt/core.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <set>

#include "base/text.h"
#include "capture/processor.h"
#include "resolve/resolver.h"
#include "stepped_thread.h"

namespace rootward {
namespace {

struct TrueFrame {
  u64 address = 0;
  u64 slot = 0;  // Where the return address lies; 0 for code that a signal interrupted.
};

class Oracle {
 public:
  explicit Oracle(i32 pid) : pid_(pid), thread_{pid} {}

  void run_to_entry() {
    const Result<std::string> vector = read_file(fmt::format("/proc/{}/auxv", pid_));
    u64 entry = 0;
    for (std::size_t at = 0; at < vector->size(); at += 16)
      if (load<u64>(vector->data() + at) == AT_ENTRY) entry = load<u64>(vector->data() + at + 8);
    const long word = ptrace(PTRACE_PEEKTEXT, pid_, entry, 0);
    ptrace(PTRACE_POKETEXT, pid_, entry, SteppedThread::with_breakpoint(word));
    resume(PTRACE_CONT, 0);
    ptrace(PTRACE_POKETEXT, pid_, entry, word);
    thread_.set_pc(entry);
    thread_.transfer_registers(PTRACE_SETREGSET);
  }

  int run() {
    thread_.transfer_registers(PTRACE_GETREGSET);
    read_mappings();
    bool has_just_entered = false;  // The kernel ignores a signal given at a handler's first stop.
    for (int signal = 0;; ++steps_) {
      check();
      if (signal == 0 && !has_just_entered && steps_ % 499 == 0 && takes_interruptions()) signal = SIGUSR2;
      has_just_entered = signal != 0;
      const std::optional<int> next = signal != 0 ? enter_handler(signal) : step();
      if (!next) break;
      signal = *next;
    }
    fmt::print("steps {}\nwrong {}\ntruncated {}\nsignals {}\nstatus {}\n", steps_, wrong_, truncated_,
               signals_, status_);
    fmt::print("misdecoded {}\n", misdecoded_);
    for (const std::string& name : leaves_) fmt::print("leaf {}\n", name);
    return 0;
  }

 private:
  // The signal that it stopped with, 0 for a finished step, or nothing if it has ended.
  std::optional<int> resume(__ptrace_request how, int signal) {
    ptrace(how, pid_, 0, signal);
    waitpid(pid_, &status_, 0);
    if (!WIFSTOPPED(status_)) return std::nullopt;
    thread_.transfer_registers(PTRACE_GETREGSET);
    return WSTOPSIG(status_) == SIGTRAP ? 0 : WSTOPSIG(status_);
  }

  bool takes_interruptions() const {
    const auto has = [&](const char* set) {
      return (parse_unsigned(process_status(std::to_string(pid_), set), 16).value_or(0) >> (SIGUSR2 - 1) &
              1) != 0;
    };
    return has("SigCgt") && !has("SigBlk");
  }

  std::optional<int> enter_handler(int signal) {
    truth_.push_back({thread_.pc()});
    const std::optional<int> next = resume(PTRACE_SINGLESTEP, signal);
    push_return_address();
    ++signals_;
    return next;
  }

  void push_return_address() { truth_.push_back({thread_.return_address(), thread_.return_slot()}); }

  std::optional<int> step() {
    const SteppedThread::Next next = thread_.next();
    const u64 number = next.system_call.value_or(~u64{0});
    Registers before;
    before.pc = thread_.pc();
    thread_.copy_registers(before);
    const std::optional<int> signal = resume(PTRACE_SINGLESTEP, 0);
    if (signal != 0) return signal;
    // After a system call, the kernel of aarch64 reports a step that has run nothing.
    if (thread_.pc() == before.pc && number != SYS_rt_sigreturn) return 0;
    if (!next.system_call) check_changes(before, next.may_write);
    if (number == SYS_rt_sigreturn) truth_.pop_back();
    if (number == SYS_mmap || number == SYS_mprotect) read_mappings();
    if (next.calls) push_return_address();
    // A return, an exception and a longjmp all leave the return addresses that they pass below the stack
    // pointer.
    if (next.may_leave) drop_passed_frames(truth_);
    return 0;
  }

  // The processor is the judge of our decoder.
  void check_changes(const Registers& before, u32 may_write) {
    Registers after;
    thread_.copy_registers(after);
    for (unsigned number = 0; number < Registers::kCount; ++number) {
      if (before[number] == after[number] || (may_write >> number & 1) != 0) continue;
      ++misdecoded_;
      fmt::print("register {} changed before {}\n", number,
                 show({resolver_.frame_at(pid_, thread_.pc(), false)}));
    }
  }

  void drop_passed_frames(std::vector<TrueFrame>& frames) const {
    while (!frames.empty() && frames.back().slot != 0 && frames.back().slot < thread_.sp()) frames.pop_back();
  }

  void read_mappings() {
    for (const MapsLine& line : read_process_maps(pid_)) {
      if (line.mapping.file.path == "[stack]") stack_end_ = line.mapping.start + line.mapping.length;
      if (line.is_executable && mapped_.insert({line.mapping.start, line.mapping.length}).second)
        resolver_.on_mapping(line.mapping);
    }
  }

  Sample unwind() {
    Capture capture;
    thread_.copy_registers(capture.registers);
    capture.registers.pc = thread_.pc();
    // The stack in use, and behind a signal stack the main one.
    const u64 start = thread_.sp() - host::kRedZone;
    const bool on_main_stack = stack_end_ - start < kCopyBytes;
    const Segment segments[] = {copy(start, on_main_stack ? stack_end_ - start : kCopyBytes, copies_[0]),
                                copy(stack_end_ - kCopyBytes, on_main_stack ? 0 : kCopyBytes, copies_[1])};
    capture.segments = segments;
    return resolver_.resolve({.pid = pid_, .tid = pid_, .capture = &capture});
  }

  Segment copy(u64 address, u64 size, std::vector<u8>& buffer) const {
    buffer.resize(kCopyBytes);
    return {address, Bytes(buffer).first(
                         size == 0 ? 0 : read_process_memory(pid_, address, std::span(buffer).first(size)))};
  }

  void check() {
    const Sample sample = unwind();
    std::vector<FrameId> found;
    profile_.stacks.frames(sample.stack, found);
    std::vector<FrameId> expected;
    expected.reserve(truth_.size() + 1);
    for (const TrueFrame& frame : truth_)
      expected.push_back(resolver_.frame_at(pid_, frame.address, frame.slot != 0));
    expected.push_back(resolver_.frame_at(pid_, thread_.pc(), false));
    if (seen_.insert(expected.back()).second) leaves_.insert(name_of(expected.back()));
    if (sample.end == StackEnd::root && found == expected) return;
    const bool is_short = is_truncated(sample.end) && found.size() <= expected.size() &&
                          std::equal(found.rbegin(), found.rend(), expected.rbegin());
    ++(is_short ? truncated_ : wrong_);
    fmt::print("{} {}\n  found    {}\n  expected {}\n", is_short ? "short" : "mismatch",
               describe(sample.end).name, show(found), show(expected));
  }

  std::string name_of(FrameId frame) const {
    return std::string(profile_.frames.function_name(profile_.frames.lines(frame).front().function));
  }

  std::string show(const std::vector<FrameId>& frames) const {
    std::string text;
    for (const FrameId frame : frames)
      text += fmt::format(" {}+{:#x}", name_of(frame), profile_.frames.frame(frame).offset);
    return text;
  }

  static constexpr u64 kCopyBytes = 64 << 10;

  const i32 pid_;
  SteppedThread thread_;
  Profile profile_;
  SampleList unused_;
  Resolver resolver_{{.search = {.live = true}, .inline_frames = false}, profile_, unused_};
  std::vector<TrueFrame> truth_;
  std::vector<u8> copies_[2];
  std::set<std::pair<u64, u64>> mapped_;
  std::set<FrameId> seen_;
  std::set<std::string> leaves_;
  u64 stack_end_ = 0;
  u64 steps_ = 0;
  u64 wrong_ = 0;
  u64 truncated_ = 0;
  u64 misdecoded_ = 0;
  u64 signals_ = 0;
  int status_ = 0;
};

}  // namespace
}  // namespace rootward

int main(int argc, char** argv) try {
  if (argc < 3) return 2;
  // Sharing one CPU makes each step several times faster.
  cpu_set_t one;
  CPU_ZERO(&one);
  CPU_SET(sched_getcpu(), &one);
  sched_setaffinity(0, sizeof one, &one);
  const pid_t pid = fork();
  if (pid == 0) {
    ptrace(PTRACE_TRACEME, 0, 0, 0);
    execv(argv[2], argv + 2);
    _exit(127);
  }
  waitpid(pid, nullptr, 0);
  ptrace(PTRACE_SETOPTIONS, pid, 0, PTRACE_O_EXITKILL);
  rootward::Oracle oracle(pid);
  if (std::string_view(argv[1]) == "entry") oracle.run_to_entry();
  return oracle.run();
} catch (const std::exception& exception) {
  std::fprintf(stderr, "%s\n", exception.what());
  return 1;
}
