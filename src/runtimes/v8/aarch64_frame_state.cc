#include <algorithm>
#include <array>

#include "base/hash_map.h"
#include "runtimes/aarch64_immediates.h"
#include "runtimes/v8/frame_state.h"

namespace rootward::v8 {
namespace a64 {
namespace {

using aarch64::Instruction;
using aarch64::kInstructionSize;

constexpr FrameState kFramed = {FrameState::framed};
constexpr FrameState kLost = {FrameState::lost};

// The machine along one path. Each value is known by where it was at the sampled instruction.
struct Path {
  explicit Path(u64 start) : address(start) {
    for (u32 number = 0; number < aarch64::sp; ++number)
      values[number] = {FrameState::in_register, true, number};
    values[aarch64::sp] = values[Instruction::kNone] = kLost;
  }

  FrameState slot(i64 offset) const {
    if (!moved) return kLost;
    const i64 place = *moved + offset;
    const auto store =
        std::find_if(stores.rbegin(), stores.rend(), [&](const auto& entry) { return entry.first == place; });
    if (store != stores.rend()) return store->second;
    return place >= 0 ? FrameState{FrameState::on_stack, true, static_cast<u32>(place)} : kLost;
  }

  void execute(const Instruction& instruction) {
    constexpr std::size_t kMostStores = 128;
    const bool on_stack = instruction.base == aarch64::sp;
    std::array<FrameState, 2> results{kLost, kLost};
    if (instruction.kind == Instruction::add && instruction.immediate == 0)
      results[0] = values[instruction.base];
    if (instruction.kind == Instruction::load && on_stack)
      results = {slot(instruction.immediate), slot(instruction.immediate + 8)};
    if (instruction.kind == Instruction::store && on_stack && moved) {
      stores.emplace_back(*moved + instruction.immediate, values[instruction.first]);
      if (instruction.is_pair)
        stores.emplace_back(*moved + instruction.immediate + instruction.size, values[instruction.second]);
    }
    for (unsigned number = 0; number < aarch64::sp; ++number)
      if (instruction.writes(number))
        values[number] = number == instruction.first    ? results[0]
                         : number == instruction.second ? results[1]
                                                        : kLost;

    const bool is_transfer = instruction.kind == Instruction::load || instruction.kind == Instruction::store;
    if (!instruction.writes(aarch64::sp) && stores.size() < kMostStores) return;
    if (moved && on_stack && (is_transfer || instruction.kind == Instruction::add) &&
        stores.size() < kMostStores)
      *moved += is_transfer ? instruction.writeback : instruction.immediate;
    else
      moved.reset();
  }

  u64 address;
  std::optional<i64> moved = 0;  // Of the stack pointer, since the sample.
  std::vector<std::pair<i64, FrameState>> stores;
  std::array<FrameState, Instruction::kNone + 1> values;
};

// What an instruction proves. It is `lost` if nothing.
FrameState verdict_of(const Instruction& instruction, const Path& path, CodeKind kind) {
  const bool is_sum = instruction.kind == Instruction::add;
  if (instruction.writes(aarch64::fp)) {
    if (!is_sum || instruction.base != aarch64::sp) return kFramed;
    // Making room for arguments loses the stack, but the link register has just been saved.
    const FrameState saved = path.slot(instruction.immediate + 8);
    return saved.kind != FrameState::lost ? saved : path.values[aarch64::lr];
  }
  if (is_sum && instruction.first == aarch64::sp && instruction.base == aarch64::fp) return kFramed;
  if (instruction.kind == Instruction::ret) return path.values[instruction.base];
  return instruction.is_call() && kind == CodeKind::compiled ? kFramed : kLost;
}

// A switch tests its range, takes its table's address, adds to it and jumps. Any of its cases will do.
std::optional<u64> default_of_switch(const CodeReader& read, u64 jump) {
  constexpr u64 kLongestSwitch = 4 * kInstructionSize;
  for (u64 at = jump - kInstructionSize; jump - at <= kLongestSwitch; at -= kInstructionSize) {
    const Instruction before(read(at));
    if (before.ends_path()) break;
    if (!aarch64::address_from_pc(before, at)) continue;
    const Instruction test(read(at - kInstructionSize));
    if (test.kind == Instruction::conditional) return at - kInstructionSize + test.immediate;
  }
  return std::nullopt;
}

// Compiled code also jumps with its frame standing: in a switch, to backtrack in a regular
// expression, and from baseline code to the builtin that returns for it, through the root register.
bool is_tail_call_of_compiled(const CodeReader& read, const Instruction& jump, u64 address) {
  constexpr u8 kRootRegister = 26;
  const Instruction before(read(address - kInstructionSize));
  const bool is_code_register = jump.base == 2 || jump.base == 16 || jump.base == 17;
  const bool loads_literal = (before.word & 0xff000000) == 0x58000000;
  return is_code_register && (loads_literal || before.kind == Instruction::add ||
                              (before.kind == Instruction::load && before.base != kRootRegister));
}

}  // namespace
}  // namespace a64

FrameState aarch64_frame_state(const CodeReader& read, u64 address, CodeKind kind) {
  using aarch64::Instruction;
  int budget = instruction_budget(kind);
  std::optional<FrameState> likely;
  std::vector<a64::Path> paths = {a64::Path(address)};
  HashMap<u64, bool> visited;
  while (!paths.empty()) {
    a64::Path path = std::move(paths.back());
    paths.pop_back();
    while (budget-- > 0 && visited.insert(path.address).second) {
      const u64 at = std::exchange(path.address, path.address + aarch64::kInstructionSize);
      const Instruction instruction(read(at));
      if (const FrameState verdict = verdict_of(instruction, path, kind); verdict.kind != FrameState::lost)
        return verdict;
      if (instruction.kind == Instruction::jump) {
        path.address = at + instruction.immediate;
        continue;
      }
      if (instruction.kind == Instruction::indirect_jump) {
        if (const std::optional<u64> other_case = a64::default_of_switch(read, at)) {
          path.address = *other_case;
          continue;
        }
        if (kind == CodeKind::compiled && !a64::is_tail_call_of_compiled(read, instruction, at))
          return a64::kFramed;
        if (!likely && path.values[aarch64::lr].kind != FrameState::lost)
          likely.emplace(path.values[aarch64::lr]).certain = false;
      }
      if (instruction.ends_path()) break;
      if (instruction.kind == Instruction::conditional)
        paths.emplace_back(path).address = at + instruction.immediate;
      path.execute(instruction);
    }
  }
  return likely.value_or(a64::kFramed);
}

}  // namespace rootward::v8
