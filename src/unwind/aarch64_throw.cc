#include "unwind/aarch64_throw.h"

#include <array>
#include <variant>

#include "isa/aarch64/decoder.h"
#include "isa/path_follower.h"

namespace rootward::aarch64 {
namespace {

// Of libgcc's _Unwind_Context, where it has 98 registers.
constexpr i64 kContextSize = 0x3c0;
constexpr i64 kContextReturnAddress = 0x318;

// libgcc moves the stack pointer by a register to reach a handler, and by the same, set to 0, to return.
bool cuts_stack(const Instruction& instruction) {
  return instruction.kind == Instruction::add_register && instruction.first == sp && instruction.base == sp &&
         instruction.immediate > 0 && (instruction.second == 4 || instruction.second == 5);
}

// Whether the next call is of memcpy, for a context of the size that we know.
bool copies_context(CodeView& code, u64 address) {
  for (int count = 0; count < 8; ++count, address += kInstructionSize) {
    const Instruction next = decode(code.bytes_at(address));
    if (next.kind == Instruction::constant && next.first == 2) return next.immediate == kContextSize;
    if (next.is_call() || next.ends_path()) break;
  }
  return false;
}

// The function's first call fills that context in. This is its offset from the stack pointer.
std::optional<i64> find_own_context(CodeView& code, u64 address) {
  std::array<std::optional<i64>, sp> offsets;
  for (int count = 0; count < 48; ++count, address += kInstructionSize) {
    const Instruction next = decode(code.bytes_at(address));
    if (next.is_call()) return copies_context(code, address + kInstructionSize) ? offsets[0] : std::nullopt;
    if (next.ends_path() || next.flow == Flow::conditional) break;
    std::optional<i64> sum;
    if (next.kind == Instruction::add && next.base == sp) sum = next.immediate;
    if (next.kind == Instruction::add && next.base < sp && offsets[next.base])
      sum = offsets[next.base].value_or(0) + next.immediate;
    for (unsigned number = 0; number < sp; ++number)
      if (next.writes(number) || next.writes(sp)) offsets[number] = number == next.first ? sum : std::nullopt;
  }
  return std::nullopt;
}

}  // namespace

bool is_entering_handler(CodeView& code, u64 address, const FrameRule& row) {
  const auto at = [&](i64 distance) { return decode(code.bytes_at(address + distance)); };
  if (row.registers.empty())
    return cuts_stack(at(0)) || cuts_stack(at(-4)) ||
           (at(-4).kind == Instruction::hint && cuts_stack(at(-8)));
  // Only such a function saves the registers that carry the exception.
  if (row.of(0).kind != RegisterRule::at_offset || row.of(1).kind != RegisterRule::at_offset) return false;
  int calls = 0;
  for (PathFollower paths(address, std::monostate{}, 64); calls < 2 && paths.next();) {
    Instruction next = decode(code.bytes_at(paths.address()));
    if (cuts_stack(next)) return true;
    if (next.kind == Instruction::constant && next.first == 4 && next.immediate == 0) return false;
    calls += next.is_call() ? 1 : 0;
    if (next.flow == Flow::conditional) next.flow = Flow::none;  // The way to the handler falls through.
    paths.advance(next);
  }
  return false;
}

void mend_row_of_throw(CodeView& code, u64 start, u64 address, FrameRule& row) {
  if (row.registers.empty() || row.cfa_register != sp || !row.cfa_expression.empty() ||
      !is_entering_handler(code, address, row))
    return;
  const std::optional<i64> context = find_own_context(code, start);
  if (!context || *context < 0 || *context + kContextSize > row.cfa_offset) return;
  for (RegisterRule& rule : row.registers) rule = {RegisterRule::undefined, rule.number};
  row.set({RegisterRule::at_offset, lr, *context + kContextReturnAddress - row.cfa_offset});
}

}  // namespace rootward::aarch64
