#include <Zydis/Zydis.h>

#include "runtimes/hotspot/processor.h"

namespace rootward::hotspot {
namespace {

// The DWARF number of a whole general register.
u8 dwarf_number(ZydisRegister name) {
  using namespace x86_64;
  constexpr std::array<u8, 16> kNumbers{rax, rcx, rdx, rbx, rsp, rbp, rsi, rdi,
                                        r8,  r9,  r10, r11, r12, r13, r14, r15};
  const bool is_general = name >= ZYDIS_REGISTER_RAX && name <= ZYDIS_REGISTER_R15;
  return is_general ? kNumbers[name - ZYDIS_REGISTER_RAX] : Instruction::kNoRegister;
}

struct Operand {
  enum Kind : u8 { other, whole_register, constant, slot };  // A slot is [base + number].

  Kind kind = other;
  u8 base = Instruction::kNoRegister;
  u64 number = 0;
};

Operand simplify_operand(const ZydisDecodedOperand& operand) {
  if (operand.type == ZYDIS_OPERAND_TYPE_IMMEDIATE)
    return {Operand::constant, Instruction::kNoRegister, operand.imm.value.u};
  Operand simple;
  if (operand.type == ZYDIS_OPERAND_TYPE_REGISTER)
    simple = {Operand::whole_register, dwarf_number(operand.reg.value)};
  if (operand.type == ZYDIS_OPERAND_TYPE_MEMORY && operand.mem.index == ZYDIS_REGISTER_NONE)
    simple = {Operand::slot, dwarf_number(operand.mem.base), static_cast<u64>(operand.mem.disp.value)};
  return simple.base != Instruction::kNoRegister ? simple : Operand{};
}

Instruction make_instruction(Instruction::Kind kind, u8 to = Instruction::kNoRegister,
                             u8 from = Instruction::kNoRegister, u64 number = 0) {
  return {.kind = kind, .to = to, .from = from, .number = number};
}

Instruction as_transfer(const ZydisDecodedInstruction& decoded, Operand first, u64 next) {
  const auto to = [&](Instruction::Kind kind) {
    return Instruction{.kind = kind, .number = next + first.number};
  };
  if (decoded.mnemonic == ZYDIS_MNEMONIC_XABORT || decoded.mnemonic == ZYDIS_MNEMONIC_XEND)
    return make_instruction(Instruction::other);
  switch (decoded.meta.category) {
    case ZYDIS_CATEGORY_COND_BR: return to(Instruction::branch);
    case ZYDIS_CATEGORY_RET: return make_instruction(Instruction::ret);
    case ZYDIS_CATEGORY_CALL:
      // A call of the next instruction is a way to push the pc.
      return make_instruction(first.kind == Operand::constant && first.number == 0 ? Instruction::push
                                                                                   : Instruction::call);
    case ZYDIS_CATEGORY_UNCOND_BR:
      if (first.kind == Operand::constant) return to(Instruction::jump);
      if (first.kind != Operand::whole_register) return make_instruction(Instruction::jump_memory);
      return {.kind = Instruction::jump_register, .from = first.base};
    default: return make_instruction(Instruction::other);
  }
}

Instruction as_data_move(ZydisMnemonic mnemonic, Operand first, Operand second) {
  const bool to_register = first.kind == Operand::whole_register;
  const u8 whole = to_register ? first.base : Instruction::kNoRegister;
  const bool with_constant = to_register && second.kind == Operand::constant;
  switch (mnemonic) {
    case ZYDIS_MNEMONIC_PUSH:
    case ZYDIS_MNEMONIC_PUSHFQ: return {.kind = Instruction::push, .from = whole};
    case ZYDIS_MNEMONIC_POP:
    case ZYDIS_MNEMONIC_POPFQ: return make_instruction(Instruction::pop, whole);
    case ZYDIS_MNEMONIC_LEAVE: return make_instruction(Instruction::leave);
    case ZYDIS_MNEMONIC_HLT:
    case ZYDIS_MNEMONIC_INT3:
    case ZYDIS_MNEMONIC_UD2: return make_instruction(Instruction::trap);
    case ZYDIS_MNEMONIC_ADD:
      if (with_constant) return make_instruction(Instruction::add, whole, whole, second.number);
      break;
    case ZYDIS_MNEMONIC_SUB:
      if (with_constant) return make_instruction(Instruction::add, whole, whole, 0 - second.number);
      break;
    case ZYDIS_MNEMONIC_AND:
      if (with_constant) return make_instruction(Instruction::align, whole, whole, second.number);
      break;
    case ZYDIS_MNEMONIC_LEA:
      if (to_register && second.kind == Operand::slot)
        return make_instruction(Instruction::add, whole, second.base, second.number);
      break;
    case ZYDIS_MNEMONIC_MOV:
      if (to_register && second.kind != Operand::other)
        return make_instruction(second.kind == Operand::slot ? Instruction::load : Instruction::add, whole,
                                second.base, second.number);
      if (first.kind == Operand::slot && second.kind == Operand::whole_register)
        return make_instruction(Instruction::store, first.base, second.base, first.number);
      break;
    default: break;
  }
  return make_instruction(Instruction::other);
}

}  // namespace

Instruction decode_x86_64(std::string_view bytes, u64 address) {
  ZydisDecoder decoder;
  ZydisDecoderInit(&decoder, ZYDIS_MACHINE_MODE_LONG_64, ZYDIS_STACK_WIDTH_64);
  ZydisDecodedInstruction decoded;
  std::array<ZydisDecodedOperand, ZYDIS_MAX_OPERAND_COUNT> operands;
  if (bytes.empty() ||
      !ZYAN_SUCCESS(ZydisDecoderDecodeFull(&decoder, bytes.data(), bytes.size(), &decoded, operands.data())))
    return {};
  const Operand first = decoded.operand_count_visible > 0 ? simplify_operand(operands[0]) : Operand{};
  const Operand second = decoded.operand_count_visible > 1 ? simplify_operand(operands[1]) : Operand{};

  Instruction instruction = as_transfer(decoded, first, address + decoded.length);
  if (instruction.kind == Instruction::other) instruction = as_data_move(decoded.mnemonic, first, second);
  if (decoded.mnemonic == ZYDIS_MNEMONIC_TEST && first.kind == Operand::slot && first.number == 0 &&
      operands[1].type == ZYDIS_OPERAND_TYPE_REGISTER && operands[1].reg.value == ZYDIS_REGISTER_EAX)
    instruction.kind = Instruction::poll;
  instruction.length = decoded.length;
  for (const ZydisDecodedOperand& operand : std::span(operands).first(decoded.operand_count)) {
    if (operand.type != ZYDIS_OPERAND_TYPE_REGISTER ||
        (operand.actions & ZYDIS_OPERAND_ACTION_MASK_WRITE) == 0)
      continue;
    const u8 number =
        dwarf_number(ZydisRegisterGetLargestEnclosing(ZYDIS_MACHINE_MODE_LONG_64, operand.reg.value));
    if (number != Instruction::kNoRegister) instruction.overwritten |= 1U << number;
  }
  return instruction;
}

}  // namespace rootward::hotspot
