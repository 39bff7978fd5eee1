#include "unwind/frame_rule.h"

#include <algorithm>
#include <utility>

#include "unwind/expression.h"

namespace rootward {
namespace {

// Whether a Rule's 16-bit offset can say where the register is.
bool is_compact(const RegisterRule& rule) {
  return rule.kind == RegisterRule::same ||
         (rule.kind == RegisterRule::at_offset && rule.operand != 0 && std::in_range<i16>(rule.operand));
}

struct CalleeFrame {
  const Registers& registers;
  const Memory& memory;
  u64 sp;
  u64 cfa = 0;

  Unwound copy_register(u64 number, u64& value) const {
    if (!registers.has(number)) return Unwound::unknown_register;
    value = registers[number];
    return Unwound::ok;
  }

  Unwound recover(const RegisterRule& rule, u64& value) const {
    u64 address = cfa + rule.operand;
    switch (rule.kind) {
      case RegisterRule::same: return copy_register(rule.number, value);
      case RegisterRule::undefined: return Unwound::malformed;
      case RegisterRule::in_register: return copy_register(rule.operand, value);
      case RegisterRule::is_offset: value = address; return Unwound::ok;
      case RegisterRule::is_expression:
        return evaluate_expression(rule.expression, cfa, registers, memory, value);
      case RegisterRule::at_expression:
        if (const Unwound result = evaluate_expression(rule.expression, cfa, registers, memory, address);
            result != Unwound::ok)
          return result;
        break;
      case RegisterRule::at_offset: break;
    }
    if (memory.read(address, value)) return Unwound::ok;
    // Compilers leave a register's rule in place after an epilogue has popped it.
    return address < sp && copy_register(rule.number, value) == Unwound::ok ? Unwound::ok
                                                                            : Unwound::unreadable;
  }
};

// In a realigned frame GCC says that rbp is saved at [rbp], and goes on saying so after the
// epilogue has restored the register, which then points outside the frame.
bool is_stale_after_epilogue(const CalleeFrame& frame, const RegisterRule& rule) {
  constexpr u8 kBregRbp = 0x70 + x86_64::rbp;
  return rule.kind == RegisterRule::at_expression && !rule.expression.empty() &&
         rule.expression[0] == kBregRbp && frame.registers.has(x86_64::rbp) &&
         frame.registers[x86_64::rbp] - frame.sp >= frame.cfa - frame.sp;
}

}  // namespace

RegisterRule FrameRule::of(unsigned number) const {
  for (const RegisterRule& rule : registers)
    if (rule.number == number) return rule;
  return {RegisterRule::same, static_cast<u8>(number)};
}

void FrameRule::set(const RegisterRule& rule) {
  std::erase_if(registers, [&](const RegisterRule& old) { return old.number == rule.number; });
  if (rule.kind != RegisterRule::same) registers.push_back(rule);
}

Rule compile_rule(Arch arch, const FrameRule& row) {
  const Abi abi = abi_of(arch);
  const RegisterRule return_address = row.of(row.return_register);
  const RegisterRule fp = row.of(abi.fp);
  if (return_address.kind == RegisterRule::undefined) return {.kind = Rule::root};
  if (row.is_signal_frame) return {.kind = Rule::general};
  const bool plain_cfa = row.cfa_expression.empty() && std::in_range<i32>(row.cfa_offset) &&
                         (row.cfa_register == abi.sp || row.cfa_register == abi.fp);
  const bool plain_return = row.return_register == abi.return_address && is_compact(return_address) &&
                            (arch != Arch::x86_64 || return_address.kind != RegisterRule::same);
  if (!plain_cfa || !plain_return || !is_compact(fp) || row.of(abi.sp).kind != RegisterRule::same)
    return {.kind = Rule::general};
  return {static_cast<i32>(row.cfa_offset), static_cast<i16>(return_address.operand),
          static_cast<i16>(fp.operand), row.cfa_register == abi.sp ? Rule::from_sp : Rule::from_fp,
          static_cast<u8>(row.return_is_signed ? Rule::signed_return : 0)};
}

Unwound apply_rule(Arch arch, const FrameRule& row, const Memory& memory, Registers& registers) {
  const Abi abi = abi_of(arch);
  Registers callee = registers;
  if (arch == Arch::x86_64) callee.set(x86_64::rip, callee.pc);
  CalleeFrame frame{callee, memory, callee[abi.sp]};
  u64 base = 0;
  Unwound result = row.cfa_expression.empty()
                       ? frame.copy_register(row.cfa_register, base)
                       : evaluate_expression(row.cfa_expression, std::nullopt, callee, memory, base);
  if (result != Unwound::ok) return result;
  frame.cfa = row.cfa_expression.empty() ? base + row.cfa_offset : base;

  Registers caller = callee;
  result = frame.recover(row.of(row.return_register), caller.pc);
  if (result != Unwound::ok) return result;
  caller.set(abi.sp, frame.cfa);
  for (const RegisterRule& rule : row.registers) {
    if (rule.number >= Registers::kCount) continue;  // The pc in a signal frame of aarch64.
    if (arch == Arch::x86_64 && is_stale_after_epilogue(frame, rule)) continue;
    u64 value = 0;
    result = frame.recover(rule, value);
    if (result == Unwound::ok)
      caller.set(rule.number, value);
    else if (rule.number != abi.sp)
      caller.forget(rule.number);
    else if (rule.kind != RegisterRule::undefined)
      return result;
  }
  registers = caller;
  return Unwound::ok;
}

}  // namespace rootward
