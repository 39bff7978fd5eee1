#include "isa/symbolic_state.h"

#include <bit>
#include <utility>

namespace rootward {

SymbolicValue SymbolicValue::plus(i64 delta) const {
  if (delta == 0) return *this;
  SymbolicValue sum = *this;
  return symbol == kUnknown || loaded || __builtin_add_overflow(offset, delta, &sum.offset) ? SymbolicValue{}
                                                                                            : sum;
}

SymbolicState::SymbolicState(u32 known) {
  for (; known != 0; known &= known - 1) set(std::countr_zero(known), Value::of(std::countr_zero(known)));
}

void SymbolicState::set(unsigned number, Value value) {
  if (number < registers_.size()) registers_[number] = value;
}

SymbolicValue SymbolicState::read(Value address) const {
  if (!address.is_address()) return {};
  for (const Slot& slot : slots_)
    if (slot.address == address) return slot.content;
  return {address.symbol, true, address.offset};
}

void SymbolicState::write(Value address, Value content, i64 size) {
  if (!address.is_address()) return;
  for (Slot& slot : slots_)
    if (const i64 distance = i64{slot.address.offset} - address.offset;
        slot.address.symbol == address.symbol && distance > -8 && distance < size)
      slot.content = {};
  std::erase_if(slots_, [&](const Slot& slot) { return slot.address == address; });
  slots_.push_back({address, content});
}

void SymbolicState::execute(const Instruction& instruction, u32 lost_in_call) {
  const Value base = (*this)[instruction.base];
  const Value first = (*this)[instruction.first];
  const Value second = (*this)[instruction.second];
  const Value sum = base.plus(instruction.immediate);
  for (u32 lost = instruction.written | (instruction.is_call() ? lost_in_call : 0); lost != 0;
       lost &= lost - 1)
    registers_[std::countr_zero(lost)] = {};
  set(instruction.updated, base.plus(instruction.writeback));
  switch (instruction.kind) {
    case Instruction::add: return set(instruction.first, sum);
    case Instruction::add_register:
      if (second.counts_from(Value::kZero))
        set(instruction.first, base.plus(second.offset * instruction.immediate));
      return;
    case Instruction::constant:
      return set(instruction.first, Value::of(Value::kZero).plus(instruction.immediate));
    case Instruction::load:
      set(instruction.first, read(sum));
      if (instruction.is_pair) set(instruction.second, read(sum.plus(instruction.size)));
      return;
    case Instruction::store:
      write(sum, first, instruction.size);
      if (instruction.is_pair) write(sum.plus(instruction.size), second, instruction.size);
      return;
    case Instruction::push_copy: return write(base.plus(instruction.writeback), read(sum), instruction.size);
    default: return;
  }
}

}  // namespace rootward
