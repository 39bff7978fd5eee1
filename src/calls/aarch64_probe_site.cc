#include "calls/probe_site.h"
#include "unwind/aarch64_instruction.h"

namespace rootward::calls {
namespace {

using A64 = aarch64::Instruction;

bool has_form(u32 word, u32 mask, u32 value) { return (word & mask) == value; }
bool reads_literal(u32 word) { return has_form(word, 0x3b000000, 0x18000000); }
bool is_exclusive(u32 word) { return has_form(word, 0x3f800000, 0x08000000); }

Flow a64_flow(const A64& instruction) {
  switch (instruction.kind) {
    case A64::call: return Flow::call;
    case A64::jump: return Flow::jump;
    case A64::conditional: return Flow::conditional;
    case A64::indirect_call: return Flow::indirect_call;
    case A64::indirect_jump: return Flow::indirect_jump;
    case A64::ret: return Flow::ret;
    case A64::system_call:
    case A64::trap: return Flow::system_call;
    default: return Flow::none;
  }
}

// The kernel emulates plain branches, and steps over most other instructions in another page.
bool a64_can_bear_probe(const A64& instruction) {
  const u32 word = instruction.word;
  switch (instruction.kind) {
    case A64::system_call:
    case A64::trap: return false;
    case A64::indirect_call:
    case A64::indirect_jump:
    case A64::ret: return (word >> 11 & 1) == 0;  // Not those that authenticate.
    case A64::jump:
    case A64::conditional: return !has_form(word, 0xff000010, 0x54000010);  // bc.cond
    case A64::hint: {
      // nop, bti, and those that sign; not those that wait or authenticate.
      const u32 number = word >> 5 & 0x7f;
      return number == 0 || number == 7 || (number >= 24 && number <= 27) || (number & ~6U) == 32;
    }
    default: break;
  }
  const bool writes_system_register =
      has_form(word, 0xfff00000, 0xd5100000) || has_form(word, 0xfff8f01f, 0xd500401f);
  const bool is_memory_operation = has_form(word, 0x3b200c00, 0x19000400);
  return !writes_system_register && !is_memory_operation && !reads_literal(word) && !is_exclusive(word);
}

// `word` is the branch itself, and `value` that of the register that it tests, or the flags.
bool a64_is_taken(u32 word, u64 value) {
  const bool is_inverse = (word >> 24 & 1) != 0;
  if (has_form(word, 0x7e000000, 0x34000000))
    return ((word >> 31 != 0 ? value : value << 32) == 0) != is_inverse;
  if (has_form(word, 0x7e000000, 0x36000000))
    return ((value >> ((word >> 31) * 32 + (word >> 19 & 31)) & 1) == 0) != is_inverse;
  const auto flag = [value](int bit) { return (value >> bit & 1) != 0; };
  const bool negative = flag(31), zero = flag(30), carry = flag(29), overflow = flag(28);
  const bool holds[] = {
      zero, carry, negative, overflow, carry && !zero, negative == overflow, negative == overflow && !zero,
      true};
  return holds[word >> 1 & 7] != ((word & 1) != 0);
}

}  // namespace

std::optional<ProbeSite> aarch64_probe_site(Bytes code, u64 address) {
  if (code.size() < aarch64::kInstructionSize || address % aarch64::kInstructionSize != 0)
    return std::nullopt;
  const A64 instruction(code);
  const u32 word = instruction.word;
  const bool moves_from_register = instruction.kind == A64::add && instruction.base < aarch64::fp;
  const bool adds_register = instruction.kind == A64::add_register && instruction.immediate > 0;
  ProbeSite site{
      .length = aarch64::kInstructionSize,
      .flow = a64_flow(instruction),
      .ends_path = instruction.ends_path(),
      .can_bear_probe = a64_can_bear_probe(instruction),
      .bars_probes_after = is_exclusive(word),
      .loads_stack_pointer = instruction.first == aarch64::sp && (moves_from_register || adds_register),
      .target = address + instruction.immediate};
  const u8 base = instruction.base == A64::kNone ? Operand::kNone : instruction.base;
  if (site.flow == Flow::indirect_jump) site.operand = {base};
  if (site.flow == Flow::conditional) {
    site.operand = {word >> 24 == 0x54 ? Operand::kFlags : base};
    site.condition = {a64_is_taken, word};
  }
  const i64 distance = i64{static_cast<i32>(word << 8) >> 13} * 4;
  if (has_form(word, 0x9f000000, 0x10000000)) site.literal = address + distance;  // adr
  if (reads_literal(word)) {
    site.literal = address + distance;
    site.literal_size = word >> 30 == 1 ? 8 : has_form(word, 0xc4000000, 0x84000000) ? 16 : 4;
  }
  return site;
}

}  // namespace rootward::calls
