#include "unwind/x86_64_inference.h"

#include <variant>

#include "isa/path_follower.h"
#include "isa/x86_64/decoder.h"
#include "unwind/path_rule.h"

namespace rootward::x86_64 {
namespace {

constexpr Abi kAbi = abi_of(Arch::x86_64);

struct Path {
  SymbolicState state;
  SymbolicValue sp_at_doubtful_call{};
};

// A call that never returns is followed by padding, or by the next function.
void note_call(CodeView& code, u64 return_address, Path& path) {
  Details next;
  if (return_address % 16 == 0 || decode_with_details(code.bytes_at(return_address), next).length == 0 ||
      next.mnemonic == ZYDIS_MNEMONIC_NOP || next.mnemonic == ZYDIS_MNEMONIC_ENDBR64 ||
      next.mnemonic == ZYDIS_MNEMONIC_PUSH || next.mnemonic == ZYDIS_MNEMONIC_SUB)
    path.sp_at_doubtful_call = path.state[rsp];
}

// Only rsp and rbp are traced. A pointer that reaches rbp from another register is no frame pointer, and
// may have moved on in a loop.
void execute(Instruction instruction, SymbolicState& state) {
  if (instruction.first != rsp && instruction.first != rbp) instruction.first = Instruction::kNoRegister;
  state.execute(instruction, 0);
}

// It jumps through the GOT, or to a function with tables. A jump through a register may be a switch.
bool is_tail_call(CodeView& code, u64 address, const Instruction& instruction) {
  if (instruction.flow == Flow::indirect_jump) return instruction.base == rip;
  const auto rule =
      instruction.flow == Flow::jump ? code.table_rule(instruction.target(address)) : std::nullopt;
  return rule && rule->kind == Rule::from_sp && rule->cfa_offset == 8;
}

std::optional<Rule> leave(const Path& path) {
  // Back at the depth of a call that may not return, the path has run on through the next function.
  const SymbolicValue top = path.state[rsp];
  if (top == path.sp_at_doubtful_call) return std::nullopt;
  return rule_at_start(kAbi, path.state, {top.symbol, true, top.offset});
}

// Without a frame record rbp may be any pointer, so it serves only where rsp has been realigned.
std::optional<Rule> arrive(const SymbolicState& state) {
  const bool uses_fp = has_frame_record(kAbi, state) || !state[rsp].counts_from(rsp);
  return rule_at_end(kAbi, state, uses_fp ? Rule::from_fp : Rule::from_sp);
}

// The rule at `goal`, or without one the rule at `start`, from the first path that shows it.
std::optional<Rule> explore(CodeView& code, u64 start, Path first, std::optional<u64> goal) {
  bool branches_to_root = false;
  std::optional<Rule> rule;
  for (PathFollower paths(start, std::move(first), kInferenceBudget); !rule && paths.next();) {
    const u64 address = paths.address();
    Path& path = paths.state();
    if (address == goal) {
      rule = arrive(path.state);
    } else if (!code.table_rule(address)) {
      Instruction instruction = decode(code.bytes_at(address));
      if (is_tail_call(code, address, instruction)) instruction.flow = Flow::ret;
      if (instruction.flow == Flow::ret && !goal) rule = leave(path);
      if (instruction.flow == Flow::conditional)
        branches_to_root |= code.table_rule(instruction.target(address)).value_or(Rule{}).kind == Rule::root;
      execute(instruction, path.state);
      if (instruction.is_call()) note_call(code, address + instruction.length, path);
      paths.advance(instruction);
    }
  }
  if (rule && branches_to_root) rule->flags |= Rule::root_in_child;
  return rule;
}

}  // namespace

std::optional<Rule> infer_rule(CodeView& code, u64 address, bool after_call) {
  Path path{state_in_unknown_frame(kAbi, after_call)};
  if (after_call) note_call(code, address, path);
  return explore(code, address, std::move(path), std::nullopt);
}

std::optional<Rule> infer_rule_from_start(CodeView& code, u64 function_start, u64 address) {
  return explore(code, function_start, {state_in_frame(kAbi, {8, -8, 0, Rule::from_sp})}, address);
}

bool is_entering_handler(CodeView& code, u64 address, const FrameRule& row) {
  // Only such a function saves the registers that carry the exception. It ends with
  // mov %rcx, %rsp; pop %rcx; jmp *%rcx
  const bool saves_exception =
      row.of(rax).kind == RegisterRule::at_offset && row.of(rdx).kind == RegisterRule::at_offset;
  const bool uses_rcx = row.cfa_register == rcx || row.of(rip).kind == RegisterRule::in_register;
  if (row.is_signal_frame || !(saves_exception || uses_rcx)) return false;
  if (as_text(code.bytes_at(address - 4)).substr(0, 7).find("\x48\x89\xcc\x59\xff\xe1") <= 1) return true;
  // After the call that overwrites the frame there is only one more, a debugger's hook, and no way back.
  std::vector<u64> starts{address};
  for (std::size_t index = 0; index < starts.size(); ++index) {
    for (PathFollower paths(starts[index], std::monostate{}, 200); paths.next();) {
      const Bytes bytes = code.bytes_at(paths.address());
      if (as_text(bytes).starts_with("\x48\x89\xcc")) return true;
      Instruction next = decode(bytes);
      if (next.is_call() && index == 0) starts.push_back(paths.address() + next.length);
      if (next.is_call() || (next.flow == Flow::jump && next.immediate <= 0)) continue;
      if (next.flow == Flow::conditional && next.immediate <= 0) next.flow = Flow::none;
      paths.advance(next);
    }
  }
  return false;
}

}  // namespace rootward::x86_64
