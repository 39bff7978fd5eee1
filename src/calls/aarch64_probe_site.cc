#include "calls/probe_site.h"
#include "isa/aarch64/decoder.h"

namespace rootward::calls {
namespace {

bool has_form(u32 word, u32 mask, u32 value) { return (word & mask) == value; }
bool reads_literal(u32 word) { return has_form(word, 0x3b000000, 0x18000000); }
bool is_exclusive(u32 word) { return has_form(word, 0x3f800000, 0x08000000); }

// The kernel emulates plain branches, and steps over most other instructions in another page.
bool a64_can_bear_probe(const Instruction& instruction) {
  const u32 word = instruction.word;
  switch (instruction.flow) {
    case Flow::system_call: return false;
    case Flow::indirect_call:
    case Flow::indirect_jump:
    case Flow::ret: return (word >> 11 & 1) == 0;  // Not those that authenticate.
    case Flow::jump:
    case Flow::conditional: return !has_form(word, 0xff000010, 0x54000010);  // bc.cond
    default: break;
  }
  if (instruction.kind == Instruction::hint) {
    // nop, bti, and those that sign; not those that wait or authenticate.
    const u32 number = word >> 5 & 0x7f;
    return number == 0 || number == 7 || (number >= 24 && number <= 27) || (number & ~6U) == 32;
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
  const Instruction instruction = aarch64::decode(code);
  const u32 word = instruction.word;
  const bool moves_from_register = instruction.kind == Instruction::add && instruction.base < aarch64::fp;
  const bool adds_register = instruction.kind == Instruction::add_register && instruction.immediate > 0;
  ProbeSite site{
      .length = aarch64::kInstructionSize,
      .flow = instruction.flow,
      .ends_path = instruction.ends_path(),
      .can_bear_probe = a64_can_bear_probe(instruction),
      .bars_probes_after = is_exclusive(word),
      .loads_stack_pointer = instruction.first == aarch64::sp && (moves_from_register || adds_register),
      .target = instruction.target(address)};
  const u8 base = instruction.base == Instruction::kNoRegister ? Operand::kNone : instruction.base;
  if (site.flow == Flow::indirect_jump) site.operand = {base};
  if (site.flow == Flow::conditional) {
    site.operand = {word >> 24 == 0x54 ? Operand::kFlags : base};
    site.condition = {a64_is_taken, word};
  }
  if (instruction.kind == Instruction::address) site.literal = site.target;
  if (reads_literal(word)) {
    site.literal = address + i64{static_cast<i32>(word << 8) >> 13} * 4;
    site.literal_size = word >> 30 == 1 ? 8 : has_form(word, 0xc4000000, 0x84000000) ? 16 : 4;
  }
  return site;
}

}  // namespace rootward::calls
