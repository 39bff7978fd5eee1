// The registers and memory along one path through code, in terms of what they held at the path's start.
#pragma once

#include <vector>

#include "isa/instruction.h"
#include "model/capture.h"

namespace rootward {

// A symbol plus an offset, or what memory held at that address. A symbol below Registers::kCount stands
// for the first value of that register.
struct SymbolicValue {
  static constexpr u16 kUnknown = Registers::kCount;
  static constexpr u16 kZero = kUnknown + 1;

  static SymbolicValue of(unsigned symbol, i32 offset = 0) {
    return {static_cast<u16>(symbol), false, offset};
  }

  bool is_address() const { return symbol != kUnknown && symbol != kZero && !loaded; }
  bool counts_from(unsigned number) const { return symbol == number && !loaded; }
  SymbolicValue plus(i64 delta) const;
  bool operator==(const SymbolicValue&) const = default;

  u16 symbol = kUnknown;
  bool loaded = false;
  i32 offset = 0;
};

// It assumes that addresses with different symbols do not alias.
class SymbolicState {
 public:
  using Value = SymbolicValue;

  struct Slot {
    Value address;
    Value content;
  };

  // `known` has a bit for each register whose first value is to be traced.
  explicit SymbolicState(u32 known);
  SymbolicState() = default;

  Value operator[](unsigned number) const {
    return number < registers_.size() ? registers_[number] : Value{};
  }
  void set(unsigned number, Value value);

  // Gives a register a new symbol, so that what is stored through it can be found again.
  void rename(unsigned number) { set(number, Value::of(++last_symbol_)); }

  Value read(Value address) const;
  void write(Value address, Value content, i64 size);

  // What the path has written, oldest first.
  const std::vector<Slot>& slots() const { return slots_; }

  // If it is a call, the registers in `lost_in_call` become unknown.
  void execute(const Instruction& instruction, u32 lost_in_call);

 private:
  std::array<Value, Registers::kCount> registers_;
  std::vector<Slot> slots_;
  u16 last_symbol_ = Value::kZero;
};

}  // namespace rootward
