#include "unwind/expression.h"

#include <dwarf.h>

#include <algorithm>

#include "base/byte_reader.h"

namespace rootward {
namespace {

// Real expressions have a dozen operations and no loops; these bounds stop hostile ones.
constexpr std::size_t kOperationsPerByte = 2;
constexpr std::size_t kMostOperands = 64;

std::optional<u64> binary_operation(u8 operation, u64 a, u64 b) {
  const auto signed_a = static_cast<i64>(a);
  const auto signed_b = static_cast<i64>(b);
  switch (operation) {
    case DW_OP_and: return a & b;
    case DW_OP_or: return a | b;
    case DW_OP_xor: return a ^ b;
    case DW_OP_plus: return a + b;
    case DW_OP_minus: return a - b;
    case DW_OP_mul: return a * b;
    case DW_OP_div:
      if (b == 0) return std::nullopt;
      return signed_b == -1 ? 0 - a : static_cast<u64>(signed_a / signed_b);
    case DW_OP_mod:
      if (b == 0) return std::nullopt;
      return a % b;
    case DW_OP_shl: return b < 64 ? a << b : 0;
    case DW_OP_shr: return b < 64 ? a >> b : 0;
    case DW_OP_shra: return signed_a >> std::min<u64>(b, 63);
    case DW_OP_eq: return a == b;
    case DW_OP_ne: return a != b;
    case DW_OP_lt: return signed_a < signed_b;
    case DW_OP_le: return signed_a <= signed_b;
    case DW_OP_gt: return signed_a > signed_b;
    case DW_OP_ge: return signed_a >= signed_b;
    default: return std::nullopt;
  }
}

class ExpressionMachine {
 public:
  ExpressionMachine(Bytes expression, const Registers& registers, const Memory& memory)
      : in_(expression), registers_(registers), memory_(memory) {}

  Unwound run(std::optional<u64> initial, u64& value) {
    if (initial) push(*initial);
    for (std::size_t left = kOperationsPerByte * in_.remaining(); !in_.at_end(); --left) {
      if (left == 0) return Unwound::malformed;
      execute(in_.read<u8>());
    }
    value = pop();
    return in_.ok() ? Unwound::ok : failure_;
  }

 private:
  void stop(Unwound failure) {
    if (in_.ok()) failure_ = failure;
    in_.fail();
  }

  void push(u64 value) {
    if (size_ == kMostOperands) return stop(Unwound::malformed);
    stack_[size_++] = value;
  }

  u64 pick(std::size_t depth) {
    if (depth < size_) return stack_[size_ - 1 - depth];
    stop(Unwound::malformed);
    return 0;
  }

  u64 pop() {
    const u64 top = pick(0);
    if (size_ > 0) --size_;
    return top;
  }

  void push_register(u64 number) {
    if (!registers_.has(number)) return stop(Unwound::unknown_register);
    push(registers_[number] + in_.sleb());
  }

  void dereference(std::size_t size) {
    const u64 address = pop();
    if (size == 0 || size > sizeof(u64)) return stop(Unwound::malformed);
    u64 value = 0;
    if (!memory_.copy(address, {reinterpret_cast<u8*>(&value), size})) return stop(Unwound::unreadable);
    push(value);
  }

  void jump(bool taken) {
    const auto distance = in_.read<i16>();
    if (taken) in_.seek(in_.position() + distance);
  }

  // Moves the top operand below the next `count - 1`.
  void sink_top(std::size_t count) {
    if (size_ < count) return stop(Unwound::malformed);
    std::rotate(stack_.begin() + size_ - count, stack_.begin() + size_ - 1, stack_.begin() + size_);
  }

  void execute(u8 operation) {
    if (operation >= DW_OP_lit0 && operation <= DW_OP_lit31) return push(operation - DW_OP_lit0);
    if (operation >= DW_OP_breg0 && operation <= DW_OP_breg31) return push_register(operation - DW_OP_breg0);
    switch (operation) {
      case DW_OP_nop: return;
      case DW_OP_bregx: return push_register(in_.uleb());
      case DW_OP_const1u: return push(in_.read<u8>());
      case DW_OP_const1s: return push(static_cast<i64>(in_.read<u8>() ^ 0x80) - 0x80);
      case DW_OP_const2u: return push(in_.read<u16>());
      case DW_OP_const2s: return push(in_.read<i16>());
      case DW_OP_const4u: return push(in_.read<u32>());
      case DW_OP_const4s: return push(in_.read<i32>());
      case DW_OP_const8u:
      case DW_OP_const8s: return push(in_.read<u64>());
      case DW_OP_constu: return push(in_.uleb());
      case DW_OP_consts: return push(in_.sleb());
      case DW_OP_dup: return push(pick(0));
      case DW_OP_over: return push(pick(1));
      case DW_OP_pick: return push(pick(in_.read<u8>()));
      case DW_OP_drop: pop(); return;
      case DW_OP_swap: return sink_top(2);
      case DW_OP_rot: return sink_top(3);
      case DW_OP_deref: return dereference(sizeof(u64));
      case DW_OP_deref_size: return dereference(in_.read<u8>());
      case DW_OP_plus_uconst: return push(pop() + in_.uleb());
      case DW_OP_neg: return push(0 - pop());
      case DW_OP_not: return push(~pop());
      case DW_OP_abs: {
        const u64 top = pop();
        return push(static_cast<i64>(top) < 0 ? 0 - top : top);
      }
      case DW_OP_skip: return jump(true);
      case DW_OP_bra: return jump(pop() != 0);
      default: break;
    }
    const u64 right = pop();
    const std::optional<u64> result = binary_operation(operation, pop(), right);
    return result ? push(*result) : stop(Unwound::malformed);
  }

  ByteReader in_;
  const Registers& registers_;
  const Memory& memory_;
  std::array<u64, kMostOperands> stack_;
  std::size_t size_ = 0;
  Unwound failure_ = Unwound::malformed;
};

}  // namespace

Unwound evaluate_expression(Bytes expression, std::optional<u64> initial, const Registers& registers,
                            const Memory& memory, u64& value) {
  return ExpressionMachine(expression, registers, memory).run(initial, value);
}

}  // namespace rootward
