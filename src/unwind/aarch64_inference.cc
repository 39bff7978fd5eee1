#include "unwind/aarch64_inference.h"

#include "isa/aarch64/decoder.h"
#include "isa/path_follower.h"
#include "unwind/path_rule.h"

namespace rootward::aarch64 {
namespace {

constexpr Abi kAbi = abi_of(Arch::aarch64);
constexpr u32 kLostInCall = (1U << 19) - 1;  // x0 to x18.

// A prologue or an epilogue, with what a compiler schedules into it, is seldom longer.
constexpr u64 kLongestPrologue = 32 * kInstructionSize;

constexpr Rule kAtEntry{.kind = Rule::from_sp};

bool same_frame(const Rule& a, const Rule& b) {
  return a.kind == b.kind && a.cfa_offset == b.cfa_offset && a.return_offset == b.return_offset &&
         a.fp_offset == b.fp_offset;
}

// The rule at the path's start, given that the function now returns to the address in register `through`.
std::optional<Rule> leave(const SymbolicState& state, u8 through = lr) {
  return rule_at_start(kAbi, state, state[through]);
}

std::optional<Rule> arrive(const SymbolicState& state) {
  return rule_at_end(kAbi, state, has_frame_record(kAbi, state) ? Rule::from_fp : Rule::from_sp);
}

bool is_function_entry(CodeView& code, u64 address) {
  const std::optional<Rule> rule = code.table_rule(address);
  const Segment plt = code.plt();
  return rule ? same_frame(*rule, kAtEntry) : address - plt.address < plt.bytes.size();
}

// The rule at `goal`, or without one the rule at `start`, from the first path that shows it.
// A call that never returns needs no care: it leaves the link register unknown, so a path that runs on
// into the next function finds no return address.
std::optional<Rule> explore(CodeView& code, u64 start, SymbolicState first, std::optional<u64> goal) {
  std::optional<Rule> rule;
  for (PathFollower paths(start, std::move(first), kInferenceBudget); !rule && paths.next();) {
    const u64 address = paths.address();
    if (address == goal) {
      rule = arrive(paths.state());
    } else if (!code.table_rule(address)) {
      Instruction instruction = decode(code.bytes_at(address));
      const bool is_tail_call =
          instruction.flow == Flow::jump && is_function_entry(code, instruction.target(address));
      if (is_tail_call) instruction = {.flow = Flow::ret, .base = lr};
      if (instruction.flow == Flow::ret && !goal) rule = leave(paths.state(), instruction.base);
      paths.state().execute(instruction, kLostInCall);
      paths.advance(instruction);
    }
  }
  return rule;
}

// Moves `address` and `state` to the end of a stretch without calls or branches, and gives its last
// instruction.
Instruction run_straight(CodeView& code, u64& address, SymbolicState& state) {
  for (const u64 start = address;; address += kInstructionSize) {
    const Instruction instruction = decode(code.bytes_at(address));
    if (instruction.flow != Flow::none || address - start >= kLongestPrologue) return instruction;
    state.execute(instruction, kLostInCall);
  }
}

// Whether the tables' rule gives the same caller as one that was inferred.
bool agrees(const Rule& table, const Rule& inferred) {
  // The frame pointer is of use until an epilogue reloads it.
  if (table.kind != inferred.kind)
    return table.kind == Rule::from_sp ? table.fp_offset != 0 && table.cfa_offset > 0
                                       : inferred.fp_offset != 0;
  const auto holds = [](i16 stated, i16 found, i32 frame) {
    return stated == found || (found == 0 && -stated <= frame);
  };
  return table.cfa_offset == inferred.cfa_offset &&
         holds(table.return_offset, inferred.return_offset, table.cfa_offset) &&
         holds(table.fp_offset, inferred.fp_offset, table.cfa_offset);
}

// The first of the instructions just before `address` that changed a register which `rule` relies on,
// while the tables went on saying the same.
std::optional<u64> first_unnoticed_change(CodeView& code, u64 function_start, u64 address, const Rule& rule) {
  std::optional<u64> first;
  for (u64 at = address; at > function_start && address - at < kLongestPrologue;) {
    at -= kInstructionSize;
    const Instruction instruction = decode(code.bytes_at(at));
    if (instruction.ends_path() || instruction.is_call()) break;
    if (!instruction.writes(rule.kind == Rule::from_sp ? sp : fp) &&
        !(rule.fp_offset == 0 && instruction.writes(fp)))
      continue;
    if (const std::optional<Rule> then = code.table_rule(at); !then || !same_frame(*then, rule)) break;
    first = at;
  }
  return first;
}

}  // namespace

std::optional<Rule> infer_rule(CodeView& code, u64 address, bool after_call) {
  return explore(code, address, state_in_unknown_frame(kAbi, after_call), std::nullopt);
}

std::optional<Rule> infer_rule_from_start(CodeView& code, u64 function_start, u64 address) {
  return explore(code, function_start, state_in_frame(kAbi, kAtEntry), address);
}

std::optional<Rule> infer_rule_in_stub(CodeView& code, u64 address, bool after_call) {
  SymbolicState state = state_in_unknown_frame(kAbi, after_call);
  Instruction last = run_straight(code, address, state);
  if (last.is_call()) {
    state.execute(last, kLostInCall);
    address += kInstructionSize;
    last = run_straight(code, address, state);
  }
  const bool is_tail_call = last.flow == Flow::indirect_jump && (last.base == 16 || last.base == 17);
  return is_tail_call ? leave(state) : std::nullopt;
}

Rule mend_table_rule(CodeView& code, u64 function_start, u64 address, const Rule& rule) {
  SymbolicState ahead = state_in_unknown_frame(kAbi, false);
  u64 end = address;
  const Instruction last = run_straight(code, end, ahead);
  if (const std::optional<Rule> inferred = last.flow == Flow::ret ? leave(ahead, last.base) : std::nullopt)
    return agrees(rule, *inferred) ? rule : *inferred;

  const std::optional<u64> change = first_unnoticed_change(code, function_start, address, rule);
  if (!change) return rule;
  SymbolicState behind = state_in_frame(kAbi, rule);
  for (u64 at = *change; at != address; at += kInstructionSize)
    behind.execute(decode(code.bytes_at(at)), kLostInCall);
  if (const std::optional<Rule> inferred = arrive(behind)) return *inferred;
  // The frame pointer has been reloaded, so the jump ahead is a tail call.
  const bool leaves = rule.kind == Rule::from_fp && last.ends_path() && last.kind != Instruction::trap;
  return (leaves ? leave(ahead) : std::nullopt).value_or(Rule{.kind = Rule::no_rule});
}

}  // namespace rootward::aarch64
