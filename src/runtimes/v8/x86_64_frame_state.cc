#include <Zydis/Register.h>

#include <array>
#include <optional>

#include "base/hash_map.h"
#include "model/capture.h"
#include "runtimes/v8/frame_state.h"
#include "unwind/x86_64_instruction.h"

namespace rootward::v8 {
namespace {

using x86_64::Instruction;

constexpr FrameState kFramed = {FrameState::framed};
constexpr FrameState kLost = {FrameState::lost};
constexpr unsigned kGeneralRegisters = 16;
constexpr unsigned kNoRegister = kGeneralRegisters;

// The DWARF number of the general register that an operand is, or is part of.
unsigned register_number(const ZydisDecodedOperand& operand) {
  constexpr unsigned kFirstEight[] = {x86_64::rax, x86_64::rcx, x86_64::rdx, x86_64::rbx,
                                      x86_64::rsp, x86_64::rbp, x86_64::rsi, x86_64::rdi};
  if (operand.type != ZYDIS_OPERAND_TYPE_REGISTER) return kNoRegister;
  const unsigned index =
      ZydisRegisterGetLargestEnclosing(ZYDIS_MACHINE_MODE_LONG_64, operand.reg.value) - ZYDIS_REGISTER_RAX;
  if (index >= kGeneralRegisters) return kNoRegister;
  return index < std::size(kFirstEight) ? kFirstEight[index] : index;
}

// The machine along one path. Each value is known by where it was at the sampled instruction.
struct Path {
  explicit Path(u64 start) : address(start) {
    for (u32 number = 0; number < kGeneralRegisters; ++number)
      values[number] = {FrameState::in_register, true, number};
  }

  FrameState slot(u64 offset) const {
    if (offset / 8 < pushed.size()) return pushed.end()[-1 - static_cast<i64>(offset / 8)];
    if (!popped) return kLost;
    return {FrameState::on_stack, true, static_cast<u32>(*popped + offset - pushed.size() * 8)};
  }

  void drop(i64 bytes) {
    constexpr i64 kLargestFrame = 4096;
    if (bytes % 8 != 0 || bytes < -kLargestFrame || bytes > kLargestFrame ||
        pushed.size() > kLargestFrame / 8)
      return lose_stack();
    for (; bytes < 0; bytes += 8) pushed.push_back(kLost);
    for (; bytes > 0 && !pushed.empty(); bytes -= 8) pushed.pop_back();
    if (popped) *popped += bytes;
  }

  void lose_stack() {
    pushed.clear();
    popped.reset();
  }

  FrameState value_of(const ZydisDecodedOperand& operand) const {
    if (const unsigned number = register_number(operand); number != kNoRegister) return values[number];
    return is_stack_slot(operand) ? slot(operand.mem.disp.value) : kLost;
  }

  static bool is_stack_slot(const ZydisDecodedOperand& operand) {
    return operand.type == ZYDIS_OPERAND_TYPE_MEMORY && operand.mem.base == ZYDIS_REGISTER_RSP &&
           operand.mem.index == ZYDIS_REGISTER_NONE && operand.mem.disp.value >= 0;
  }

  void execute(const Instruction& instruction) {
    const ZydisDecodedOperand& first = instruction.operands[0];
    const ZydisDecodedOperand& second = instruction.operands[1];
    const unsigned target = instruction.operand_count > 0 ? register_number(first) : kNoRegister;
    const ZydisMnemonic name = instruction.mnemonic;
    if (name == ZYDIS_MNEMONIC_CALL) return;
    if (name == ZYDIS_MNEMONIC_PUSH) return pushed.push_back(value_of(first));
    if (name == ZYDIS_MNEMONIC_POP) {
      if (target != kNoRegister) values[target] = slot(0);
      return drop(8);
    }
    if ((name == ZYDIS_MNEMONIC_ADD || name == ZYDIS_MNEMONIC_SUB) && target == x86_64::rsp &&
        second.type == ZYDIS_OPERAND_TYPE_IMMEDIATE)
      return drop(name == ZYDIS_MNEMONIC_ADD ? second.imm.value.s : -second.imm.value.s);
    if (name == ZYDIS_MNEMONIC_LEA && target == x86_64::rsp && is_stack_slot(second))
      return drop(second.mem.disp.value);
    if (name == ZYDIS_MNEMONIC_MOV && target != kNoRegister && target != x86_64::rsp) {
      values[target] = value_of(second);
      return;
    }
    for (u8 index = 0; index < instruction.operand_count; ++index) {
      const unsigned number = register_number(instruction.operands[index]);
      if (number == kNoRegister ||
          (instruction.operands[index].actions & ZYDIS_OPERAND_ACTION_MASK_WRITE) == 0)
        continue;
      values[number] = kLost;
      if (number == x86_64::rsp) lose_stack();
    }
  }

  u64 address;
  std::optional<u64> popped = 0;  // Bytes taken off the stack as it was sampled.
  std::vector<FrameState> pushed;
  std::array<FrameState, kGeneralRegisters> values;
};

// What an instruction proves, if anything.
std::optional<FrameState> verdict_of(const Instruction& instruction, const Path& path, CodeKind kind) {
  const auto is = [&](u8 index, unsigned number) {
    return register_number(instruction.operands[index]) == number;
  };
  switch (instruction.mnemonic) {
    case ZYDIS_MNEMONIC_LEAVE: return kFramed;
    case ZYDIS_MNEMONIC_RET: return path.slot(0);
    case ZYDIS_MNEMONIC_POP: return is(0, x86_64::rbp) ? std::optional(kFramed) : std::nullopt;
    case ZYDIS_MNEMONIC_MOV:
      if (is(0, x86_64::rbp) && is(1, x86_64::rsp)) return path.slot(8);
      if (is(0, x86_64::rbp) || (is(0, x86_64::rsp) && is(1, x86_64::rbp))) return kFramed;
      return std::nullopt;
    case ZYDIS_MNEMONIC_CALL: return kind == CodeKind::compiled ? std::optional(kFramed) : std::nullopt;
    default: return std::nullopt;
  }
}

// Baseline code loads its frame's size and its bytecode, then calls a builtin that builds the frame.
bool is_in_baseline_prologue(const CodeReader& read, u64 address) {
  u64 at = address / kCodeAlignment * kCodeAlignment;
  Instruction instruction;
  for (const unsigned loaded : {x86_64::rbx, x86_64::r12}) {
    if (!instruction.decode(read(at)) || instruction.mnemonic != ZYDIS_MNEMONIC_MOV ||
        register_number(instruction.operands[0]) != loaded)
      return false;
    at += instruction.length;
  }
  if (instruction.decode(read(at)) && instruction.mnemonic == ZYDIS_MNEMONIC_MOV) at += instruction.length;
  return address <= at && instruction.decode(read(at)) && instruction.mnemonic == ZYDIS_MNEMONIC_CALL;
}

}  // namespace

FrameState x86_64_frame_state(const CodeReader& read, u64 address, CodeKind kind) {
  if (kind == CodeKind::compiled && is_in_baseline_prologue(read, address))
    return {FrameState::on_stack, false, 0};
  int budget = instruction_budget(kind);
  std::optional<FrameState> likely;
  std::vector<Path> paths = {Path(address)};
  HashMap<u64, bool> visited;
  Instruction instruction;
  while (!paths.empty()) {
    Path path = std::move(paths.back());
    paths.pop_back();
    while (budget-- > 0 && visited.insert(path.address).second && instruction.decode(read(path.address))) {
      if (const auto verdict = verdict_of(instruction, path, kind)) return *verdict;
      path.address += instruction.length;
      const ZydisDecodedOperand& operand = instruction.operands[0];
      const bool is_jump = instruction.mnemonic == ZYDIS_MNEMONIC_JMP;
      if (is_jump && operand.type == ZYDIS_OPERAND_TYPE_IMMEDIATE) {
        path.address += operand.imm.value.u;
        continue;
      }
      if (is_jump && !likely) likely.emplace(path.slot(0)).certain = false;
      if (instruction.ends_path()) break;
      if (instruction.meta.category == ZYDIS_CATEGORY_COND_BR)
        paths.emplace_back(path).address += operand.imm.value.u;
      path.execute(instruction);
    }
  }
  return likely.value_or(kFramed);
}

}  // namespace rootward::v8
