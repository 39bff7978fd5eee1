#include "runtimes/v8/frame_state.h"

#include "isa/aarch64/decoder.h"
#include "isa/path_follower.h"
#include "isa/symbolic_state.h"
#include "isa/x86_64/decoder.h"

namespace rootward::v8 {
namespace {

constexpr FrameState kFramed = {FrameState::framed};

// Where `value` was at the sampled instruction.
FrameState origin_of(SymbolicValue value, unsigned sp) {
  if (value.loaded && value.symbol == sp && value.offset >= 0)
    return {FrameState::on_stack, true, static_cast<u32>(value.offset)};
  if (value.symbol < Registers::kCount && value.symbol != sp && value == SymbolicValue::of(value.symbol))
    return {FrameState::in_register, true, value.symbol};
  return {FrameState::lost};
}

FrameState uncertain(FrameState state) { return {state.kind, false, state.where}; }

// `judge` says what an instruction shows, if anything. The first certain answer wins, or else the first.
// A path that loses track of the return address, as where arguments are pushed in a loop, leaves it to the
// others.
template <class Judge>
FrameState follow(const CodeReader& read, u64 address, CodeKind kind, Instruction (*decode)(Bytes),
                  unsigned sp, Judge judge) {
  std::optional<FrameState> likely;
  for (PathFollower paths(address, SymbolicState(~u32{0}), instruction_budget(kind)); paths.next();) {
    Instruction instruction = decode(read(paths.address()));
    SymbolicState& state = paths.state();
    const std::optional<FrameState> verdict = judge(paths.address(), instruction, state);
    if (verdict && verdict->certain) {
      const bool was_lost = likely && likely->certain;
      if (verdict->kind != FrameState::lost)
        return was_lost && verdict->kind == FrameState::framed ? *likely : *verdict;
      likely = verdict;
      continue;
    }
    if (instruction.is_call() && kind == CodeKind::compiled) return kFramed;
    if (!likely) likely = verdict;
    // A builtin that calls without a frame relies on its callee to leave the registers alone.
    state.execute(instruction, 0);
    // Code drops a varying number of arguments, and then pushes its return address again.
    if (!state[sp].is_address()) state.rename(sp);
    paths.advance(instruction);
  }
  return likely.value_or(kFramed);
}

// Baseline code loads its frame's size and its bytecode, then calls a builtin that builds the frame.
bool is_in_x86_64_baseline_prologue(const CodeReader& read, u64 address) {
  u64 at = address / kCodeAlignment * kCodeAlignment;
  const auto skip_load = [&](std::optional<unsigned> number) {
    const Instruction next = x86_64::decode(read(at));
    const bool loads =
        next.flow == Flow::none && (next.kind == Instruction::constant || next.kind == Instruction::load);
    at += next.length;
    return loads && next.first == number.value_or(next.first);
  };
  if (!skip_load(x86_64::rbx) || !skip_load(x86_64::r12)) return false;
  if (!x86_64::decode(read(at)).is_call() && !skip_load(std::nullopt)) return false;
  return address <= at && x86_64::decode(read(at)).is_call();
}

// A switch tests its range, takes its table's address, adds to it and jumps. Any of its cases will do.
std::optional<u64> default_of_aarch64_switch(const CodeReader& read, u64 jump) {
  using aarch64::kInstructionSize;
  constexpr u64 kLongestSwitch = 4 * kInstructionSize;
  for (u64 at = jump - kInstructionSize; jump - at <= kLongestSwitch; at -= kInstructionSize) {
    const Instruction before = aarch64::decode(read(at));
    if (before.ends_path()) break;
    if (before.kind != Instruction::address && before.kind != Instruction::page) continue;
    const Instruction test = aarch64::decode(read(at - kInstructionSize));
    if (test.flow == Flow::conditional) return test.target(at - kInstructionSize);
  }
  return std::nullopt;
}

// Compiled code also jumps with its frame standing: in a switch, to backtrack in a regular
// expression, and from baseline code to the builtin that returns for it, through the root register.
bool is_aarch64_tail_call(const CodeReader& read, const Instruction& jump, u64 address) {
  constexpr u8 kRootRegister = 26;
  const Instruction before = aarch64::decode(read(address - aarch64::kInstructionSize));
  const bool is_code_register = jump.base == 2 || jump.base == 16 || jump.base == 17;
  const bool loads_literal = (before.word & 0xff000000) == 0x58000000;
  return is_code_register && (loads_literal || before.kind == Instruction::add ||
                              (before.kind == Instruction::load && before.base != kRootRegister));
}

}  // namespace

FrameState x86_64_frame_state(const CodeReader& read, u64 address, CodeKind kind) {
  using x86_64::rbp, x86_64::rsp;
  if (kind == CodeKind::compiled && is_in_x86_64_baseline_prologue(read, address))
    return {FrameState::on_stack, false, 0};
  const auto judge = [&](u64 at, const Instruction& next,
                         const SymbolicState& state) -> std::optional<FrameState> {
    const auto slot = [&](i64 offset) { return origin_of(state.read(state[rsp].plus(offset)), rsp); };
    if (next.flow == Flow::ret) return slot(0);
    if (next.flow == Flow::indirect_jump) return uncertain(slot(0));
    // On-stack replacement jumps by overwriting its return address and returning.
    if (next.kind == Instruction::store && next.base == rsp && next.immediate == 0 &&
        x86_64::decode(read(at + next.length)).flow == Flow::ret)
      return slot(0);
    const bool moves = next.kind == Instruction::add && next.immediate == 0;
    if (moves && next.first == rbp && next.base == rsp) return slot(8);
    const bool sets_fp =
        next.first == rbp && (moves || next.kind == Instruction::load || next.kind == Instruction::constant);
    if (sets_fp || (moves && next.first == rsp && next.base == rbp)) return kFramed;
    return std::nullopt;
  };
  return follow(read, address, kind, x86_64::decode, rsp, judge);
}

FrameState aarch64_frame_state(const CodeReader& read, u64 address, CodeKind kind) {
  using aarch64::fp, aarch64::lr, aarch64::sp;
  const auto judge = [&](u64 at, Instruction& next, const SymbolicState& state) -> std::optional<FrameState> {
    const auto if_known = [](SymbolicValue value) {
      const FrameState origin = origin_of(value, sp);
      return origin.kind != FrameState::lost ? std::optional(origin) : std::nullopt;
    };
    const bool is_sum = next.kind == Instruction::add;
    if (next.writes(fp)) {
      if (!is_sum || next.base != sp) return kFramed;
      // If the saved return address cannot be traced, the link register that was just saved may be.
      const std::optional<FrameState> saved = if_known(state.read(state[sp].plus(next.immediate + 8)));
      return saved ? saved : if_known(state[lr]);
    }
    if (is_sum && next.first == sp && next.base == fp) return kFramed;
    if (next.flow == Flow::ret) return if_known(state[next.base]);
    if (next.flow != Flow::indirect_jump) return std::nullopt;
    if (const std::optional<u64> other_case = default_of_aarch64_switch(read, at)) {
      next.flow = Flow::jump;
      next.immediate = static_cast<i64>(*other_case - at);
      return std::nullopt;
    }
    if (kind == CodeKind::compiled && !is_aarch64_tail_call(read, next, at)) return kFramed;
    const std::optional<FrameState> link = if_known(state[lr]);
    return link ? std::optional(uncertain(*link)) : std::nullopt;
  };
  return follow(read, address, kind, aarch64::decode, sp, judge);
}

}  // namespace rootward::v8
