#include "isa/x86_64/decoder.h"

#include <Zydis/Decoder.h>
#include <Zydis/Register.h>

namespace rootward::x86_64 {
namespace {

u8 dwarf_number(ZydisRegister name) {
  constexpr std::array<u8, 16> kNumbers{rax, rcx, rdx, rbx, rsp, rbp, rsi, rdi,
                                        r8,  r9,  r10, r11, r12, r13, r14, r15};
  const bool is_general = name >= ZYDIS_REGISTER_RAX && name <= ZYDIS_REGISTER_R15;
  return is_general ? kNumbers[name - ZYDIS_REGISTER_RAX] : Instruction::kNoRegister;
}

u8 enclosing_register(const ZydisDecodedOperand& operand) {
  if (operand.type != ZYDIS_OPERAND_TYPE_REGISTER) return Instruction::kNoRegister;
  return dwarf_number(ZydisRegisterGetLargestEnclosing(ZYDIS_MACHINE_MODE_LONG_64, operand.reg.value));
}

// At most one of these is set.
struct Operand {
  Operand(const Details& details, u8 index) {
    if (index >= details.operand_count_visible) return;
    const ZydisDecodedOperand& operand = details.operands[index];
    if (operand.type == ZYDIS_OPERAND_TYPE_REGISTER) whole_register = dwarf_number(operand.reg.value);
    if (operand.type == ZYDIS_OPERAND_TYPE_IMMEDIATE) constant = operand.imm.value.s;
    if (operand.type == ZYDIS_OPERAND_TYPE_MEMORY && operand.mem.index == ZYDIS_REGISTER_NONE)
      base = dwarf_number(operand.mem.base);
  }

  bool is_register() const { return whole_register != Instruction::kNoRegister; }
  bool is_slot() const { return base != Instruction::kNoRegister; }

  u8 whole_register = Instruction::kNoRegister;
  u8 base = Instruction::kNoRegister;  // Of a slot, which is memory at a register plus a displacement.
  std::optional<i64> constant;
};

Flow flow_of(const Details& details) {
  switch (details.mnemonic) {
    // Zydis counts these as branches, but only an abort leaves a transaction sideways.
    case ZYDIS_MNEMONIC_XBEGIN:
    case ZYDIS_MNEMONIC_XEND:
    case ZYDIS_MNEMONIC_XABORT: return Flow::none;
    case ZYDIS_MNEMONIC_SYSCALL:
    case ZYDIS_MNEMONIC_SYSENTER:
    case ZYDIS_MNEMONIC_INT:
    case ZYDIS_MNEMONIC_INT1:
    case ZYDIS_MNEMONIC_INT3: return Flow::system_call;
    default: break;
  }
  const bool is_direct = Operand(details, 0).constant.has_value();
  const bool is_near = details.meta.branch_type == ZYDIS_BRANCH_TYPE_NEAR;
  switch (details.meta.category) {
    case ZYDIS_CATEGORY_CALL:
      return is_direct ? Flow::call : is_near ? Flow::indirect_call : Flow::indirect_jump;
    case ZYDIS_CATEGORY_UNCOND_BR: return is_direct ? Flow::jump : Flow::indirect_jump;
    case ZYDIS_CATEGORY_COND_BR: return Flow::conditional;
    case ZYDIS_CATEGORY_RET: return is_near ? Flow::ret : Flow::indirect_jump;
    default: return Flow::none;
  }
}

void describe_target(const Details& details, Instruction& out) {
  const Operand target(details, 0);
  out.base = target.whole_register;
  if (target.constant) out.immediate = details.length + *target.constant;
  if (details.operand_count_visible == 0 || details.operands[0].type != ZYDIS_OPERAND_TYPE_MEMORY) return;
  out.kind = Instruction::load;
  if (details.operands[0].mem.base == ZYDIS_REGISTER_RIP) out.base = rip;
}

void describe_data(const Details& details, Instruction& out) {
  const Operand to(details, 0);
  const Operand from(details, 1);
  const auto displacement = [&](int index) { return details.operands[index].mem.disp.value; };
  const auto set = [&](Instruction::Kind kind, u8 first, u8 base, i64 immediate) {
    out.kind = kind;
    out.first = first;
    out.base = base;
    out.immediate = immediate;
    out.size = details.operand_width / 8;
  };
  const auto move_stack = [&](Instruction::Kind kind, u8 first, u8 base) {
    out.updated = rsp;
    out.writeback = kind == Instruction::store ? -8 : 8;
    set(kind, first, base, std::min(out.writeback, 0));
  };
  const auto combine = [&](Instruction::Kind kind, i64 sign) {
    if (to.is_register() && from.constant)
      set(kind, to.whole_register, to.whole_register, sign * *from.constant);
  };
  switch (details.mnemonic) {
    case ZYDIS_MNEMONIC_PUSH:
    case ZYDIS_MNEMONIC_PUSHFQ:
      move_stack(Instruction::store, to.whole_register, rsp);
      if (to.base == rsp) set(Instruction::push_copy, Instruction::kNoRegister, rsp, displacement(0));
      return;
    case ZYDIS_MNEMONIC_POP:
    case ZYDIS_MNEMONIC_POPFQ: return move_stack(Instruction::load, to.whole_register, rsp);
    case ZYDIS_MNEMONIC_LEAVE: return move_stack(Instruction::load, rbp, rbp);
    case ZYDIS_MNEMONIC_ADD: return combine(Instruction::add, 1);
    case ZYDIS_MNEMONIC_SUB: return combine(Instruction::add, -1);
    case ZYDIS_MNEMONIC_AND: return combine(Instruction::mask, 1);
    case ZYDIS_MNEMONIC_LEA:
      if (to.is_register() && from.is_slot())
        set(Instruction::add, to.whole_register, from.base, displacement(1));
      return;
    case ZYDIS_MNEMONIC_MOV:
      if (to.is_slot()) return set(Instruction::store, from.whole_register, to.base, displacement(0));
      // Writing the low half of a register clears the high half.
      if (const u8 whole = enclosing_register(details.operands[0]);
          from.constant && whole != Instruction::kNoRegister && details.operand_width >= 32)
        return set(Instruction::constant, whole, Instruction::kNoRegister,
                   to.is_register() ? *from.constant : *from.constant & 0xffffffff);
      if (to.is_register() && from.is_register())
        set(Instruction::add, to.whole_register, from.whole_register, 0);
      if (to.is_register() && from.is_slot())
        set(Instruction::load, to.whole_register, from.base, displacement(1));
      return;
    case ZYDIS_MNEMONIC_TEST:
      if (to.is_slot() && displacement(0) == 0 && details.operand_width == 32 &&
          enclosing_register(details.operands[1]) == rax)
        set(Instruction::touch, Instruction::kNoRegister, to.base, 0);
      return;
    case ZYDIS_MNEMONIC_HLT:
    case ZYDIS_MNEMONIC_INT3:
    case ZYDIS_MNEMONIC_UD2: out.kind = Instruction::trap; return;
    default: return;
  }
}

}  // namespace

Instruction decode_with_details(Bytes code, Details& details) {
  ZydisDecoder decoder;
  ZydisDecoderInit(&decoder, ZYDIS_MACHINE_MODE_LONG_64, ZYDIS_STACK_WIDTH_64);
  if (code.empty() ||
      !ZYAN_SUCCESS(ZydisDecoderDecodeFull(&decoder, code.data(), code.size(), &details, details.operands)))
    return {};
  Instruction out{.flow = flow_of(details), .kind = Instruction::other, .length = details.length};
  if (out.flow == Flow::none || out.flow == Flow::system_call)
    describe_data(details, out);
  else if (out.flow != Flow::ret)
    describe_target(details, out);
  if (out.is_call()) return out;
  if (out.flow == Flow::system_call) out.written = 1U << rax;
  for (const ZydisDecodedOperand& operand : std::span(details.operands).first(details.operand_count)) {
    if ((operand.actions & ZYDIS_OPERAND_ACTION_MASK_WRITE) == 0) continue;
    if (const u8 number = enclosing_register(operand); number != Instruction::kNoRegister)
      out.written |= 1U << number;
  }
  return out;
}

Instruction decode(Bytes code) {
  Details details;
  return decode_with_details(code, details);
}

bool ends_with_call(Bytes code) {
  for (std::size_t length = 2; length <= code.size(); ++length)
    if (const Instruction last = decode(code.last(length)); last.is_call() && last.length == length)
      return true;
  return false;
}

}  // namespace rootward::x86_64
