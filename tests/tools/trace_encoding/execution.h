// Every instruction that a real program executed, learnt by single-stepping it.
#pragma once

#include <fcntl.h>
#include <sched.h>
#include <sys/ptrace.h>
#include <sys/user.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <map>

#include "base/text.h"
#include "isa/x86_64/decoder.h"
#include "model/events.h"

namespace rootward::trace_encoding {

struct Executed {
  u64 address = 0;
  u64 stack_pointer = 0;  // Before it ran.
  u64 next = 0;           // The instruction after it in memory.
  Flow flow = Flow::none;
  bool interrupted = false;  // A signal came instead, so it did not run.
};

struct Execution {
  std::vector<Executed> steps;
  std::vector<MappingEvent> mappings;
};

inline std::vector<MappingEvent> code_mappings(pid_t pid) {
  std::vector<MappingEvent> mappings;
  const std::string maps = *read_file("/proc/" + std::to_string(pid) + "/maps");
  for (const std::string_view line : split(maps, '\n')) {
    const auto fields = split(line, ' ');
    if (fields.size() != 6 || fields[1][2] != 'x' || fields[5][0] != '/') continue;
    const auto range = split(fields[0], '-');
    const u64 start = *parse_unsigned(range[0], 16);
    mappings.push_back({.start = start,
                        .length = *parse_unsigned(range[1], 16) - start,
                        .file_offset = *parse_unsigned(fields[2], 16),
                        .file = {std::string(fields[5])}});
  }
  return mappings;
}

// The program must have one thread.
inline Result<Execution> single_step(char** command) {
  // On one CPU, a step wakes no other.
  cpu_set_t here{};
  CPU_SET(sched_getcpu(), &here);
  sched_setaffinity(0, sizeof here, &here);
  const pid_t pid = fork();
  if (pid == 0) {
    ptrace(PTRACE_TRACEME, 0, nullptr, nullptr);
    char* no_environment[] = {nullptr};
    execve(command[0], command, no_environment);
    _exit(127);
  }
  int status = 0;
  if (waitpid(pid, &status, 0) != pid || !WIFSTOPPED(status)) return Error{"cannot run the program"};
  ptrace(PTRACE_SETOPTIONS, pid, nullptr, PTRACE_O_TRACEEXIT | PTRACE_O_EXITKILL);
  RW_ASSIGN(const UniqueFd memory, open_for_reading("/proc/" + std::to_string(pid) + "/mem"));

  Execution execution;
  std::map<u64, Executed> decoded;
  while (status >> 16 != PTRACE_EVENT_EXIT) {
    if (!WIFSTOPPED(status)) return Error{"the program vanished"};
    const long signal = WSTOPSIG(status) == SIGTRAP ? 0 : WSTOPSIG(status);
    user_regs_struct registers{};
    ptrace(PTRACE_GETREGS, pid, nullptr, &registers);
    const auto [known, is_new] = decoded.try_emplace(registers.rip);
    if (is_new) {
      u8 code[15] = {};
      const bool is_read = pread(memory.get(), code, sizeof code, static_cast<off_t>(registers.rip)) > 0;
      const Instruction instruction = x86_64::decode(code);
      if (!is_read || instruction.flow == Flow::undecodable) return Error{"cannot decode an instruction"};
      known->second = {registers.rip, 0, registers.rip + instruction.length, instruction.flow};
    }
    // A repeated string instruction traps once for each round.
    if (execution.steps.empty() || execution.steps.back().address != registers.rip)
      execution.steps.push_back(known->second);
    execution.steps.back().stack_pointer = registers.rsp;
    execution.steps.back().interrupted = signal != 0;
    ptrace(PTRACE_SINGLESTEP, pid, nullptr, signal);
    waitpid(pid, &status, 0);
  }
  execution.mappings = code_mappings(pid);
  ptrace(PTRACE_CONT, pid, nullptr, nullptr);
  waitpid(pid, &status, 0);
  if (status != 0) return Error{"the program failed"};
  return execution;
}

}  // namespace rootward::trace_encoding
