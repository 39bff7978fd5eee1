#include <Zydis/Register.h>

#include <algorithm>
#include <bit>

#include "calls/probe_site.h"
#include "isa/x86_64/decoder.h"

namespace rootward::calls {
namespace {

using x86_64::Details;

// The kernel refuses these prefixes, and some versions take an AVX-512 opcode for a jump and emulate that.
bool can_bear_probe(const Details& instruction) {
  for (unsigned i = 0; i < instruction.raw.prefix_count; ++i)
    if (std::string_view("\x26\x2e\x36\x3e\xf0").find(static_cast<char>(instruction.raw.prefixes[i].value)) !=
        std::string_view::npos)
      return false;
  const ZydisInstructionCategory category = instruction.meta.category;
  return instruction.encoding == ZYDIS_INSTRUCTION_ENCODING_LEGACY && category != ZYDIS_CATEGORY_INTERRUPT &&
         category != ZYDIS_CATEGORY_IO && category != ZYDIS_CATEGORY_IOSTRINGOP &&
         instruction.mnemonic != ZYDIS_MNEMONIC_UD2 &&
         (instruction.attributes & ZYDIS_ATTRIB_IS_PRIVILEGED) == 0;
}

bool loads_stack_pointer(const Details& instruction) {
  const auto is = [&](int operand, ZydisRegister name) {
    return instruction.operands[operand].type == ZYDIS_OPERAND_TYPE_REGISTER &&
           instruction.operands[operand].reg.value == name;
  };
  return instruction.mnemonic == ZYDIS_MNEMONIC_MOV && is(0, ZYDIS_REGISTER_RSP) &&
         !is(1, ZYDIS_REGISTER_RBP);
}

u8 operand_register(ZydisRegister name) {
  if (name == ZYDIS_REGISTER_RIP) return Operand::kProbeAddress;
  return ZydisRegisterGetClass(name) == ZYDIS_REGCLASS_GPR64 ? ZydisRegisterGetId(name) : Operand::kNone;
}

Operand target_operand(const Details& jump) {
  const ZydisDecodedOperand& target = jump.operands[0];
  if (target.type == ZYDIS_OPERAND_TYPE_REGISTER) return {operand_register(target.reg.value)};
  const i64 displacement = target.mem.disp.value + (target.mem.base == ZYDIS_REGISTER_RIP ? jump.length : 0);
  return {operand_register(target.mem.base), operand_register(target.mem.index),
          static_cast<u8>(std::countr_zero(std::max<unsigned>(target.mem.scale, 1))), true,
          static_cast<i32>(displacement)};
}

// `condition` is the low bits of a conditional jump's opcode.
bool condition_holds(u32 condition, u64 flags) {
  const auto flag = [flags](int bit) { return (flags >> bit & 1) != 0; };
  const bool carry = flag(0), parity = flag(2), zero = flag(6), sign = flag(7), overflow = flag(11);
  const bool holds[] = {
      overflow, carry, zero, carry || zero, sign, parity, sign != overflow, zero || sign != overflow};
  return holds[condition / 2] != (condition % 2 != 0);
}

}  // namespace

std::optional<ProbeSite> x86_64_probe_site(Bytes code, u64 address) {
  Details details;
  const Instruction instruction = x86_64::decode_with_details(code, details);
  if (instruction.flow == Flow::undecodable) return std::nullopt;
  ProbeSite site{.length = instruction.length,
                 .flow = instruction.flow,
                 .ends_path = instruction.ends_path(),
                 .can_bear_probe = can_bear_probe(details),
                 // glibc jumps over a lock prefix while there is one thread.
                 .has_optional_prefix = (details.attributes & ZYDIS_ATTRIB_HAS_LOCK) != 0,
                 .loads_stack_pointer = loads_stack_pointer(details),
                 .target = instruction.target(address)};
  if (site.flow == Flow::indirect_jump && details.mnemonic == ZYDIS_MNEMONIC_JMP)
    site.operand = target_operand(details);
  // jrcxz and loop test no flags.
  if (site.flow == Flow::conditional && details.opcode < 0xe0) {
    site.operand = {Operand::kFlags};
    site.condition = {condition_holds, details.opcode & 15U};
  }
  return site;
}

}  // namespace rootward::calls
