#include "unwind/startup_code.h"

#include <elf.h>

#include <algorithm>

#include "isa/aarch64/decoder.h"
#include "isa/path_follower.h"
#include "isa/x86_64/decoder.h"

namespace rootward {
namespace {

struct StartupPath {
  bool is_behind_call = false;
  bool asks_for_exit = false;  // The number of the next system call is that of exit or exit_group.
};

void follow_startup_instruction(Arch arch, const Instruction& instruction, StartupPath& path) {
  const bool is_aarch64 = arch == Arch::aarch64;
  const i64 number = instruction.immediate;
  path.is_behind_call |= instruction.is_call();
  if (instruction.writes(is_aarch64 ? 8 : 0))
    path.asks_for_exit = instruction.kind == Instruction::constant &&
                         (is_aarch64 ? number == 93 || number == 94 : number == 60 || number == 231);
}

}  // namespace

bool is_program(const ElfFile& elf) {
  return elf.type() == ET_EXEC || (elf.dynamic_value(DT_FLAGS_1).value_or(0) & DF_1_PIE) != 0 ||
         (!elf.segment(PT_INTERP).bytes.empty() && elf.soname().empty());
}

StartupCode::StartupCode(const ElfFile& elf, const CfiTable& frames) {
  constexpr u32 kMostInstructions = 256;
  if (elf.arch() == Arch::other || !is_program(elf)) return;
  starts_.push_back(elf.entry());
  std::vector<u64> called;
  for (PathFollower paths(elf.entry(), StartupPath{}, kMostInstructions); paths.next();) {
    const u64 address = paths.address();
    // A path runs on into the next function behind a call that does not return.
    const std::optional<Fde> fde = frames.find(address);
    if (std::ranges::count(called, address) != 0 || (fde && fde->start == address && !has_function(address)))
      continue;
    const Bytes code = elf.bytes_at(address);
    const Instruction next = elf.arch() == Arch::aarch64 ? aarch64::decode(code) : x86_64::decode(code);
    if (next.flow == Flow::call) called.push_back(next.target(address));
    if (next.flow == Flow::jump && !paths.state().is_behind_call) starts_.push_back(next.target(address));
    instructions_.push_back({address, next.length, paths.state().is_behind_call});
    if (next.flow == Flow::system_call && paths.state().asks_for_exit) continue;
    follow_startup_instruction(elf.arch(), next, paths.state());
    paths.advance(next);
  }
}

bool StartupCode::has_function(u64 start) const { return std::ranges::count(starts_, start) != 0; }

const StartupCode::Reached* StartupCode::instruction_around(u64 address) const {
  for (const Reached& each : instructions_)
    if (address - each.address < each.length) return &each;
  return nullptr;
}

bool StartupCode::has_instruction(u64 address) const { return instruction_around(address) != nullptr; }

bool StartupCode::surely_has_instruction(u64 address) const {
  const Reached* instruction = instruction_around(address);
  return instruction != nullptr && !instruction->is_behind_call;
}

}  // namespace rootward
