// The registers and the frame along one path through aarch64 code, in terms of what they were at its start.
#pragma once

#include "unwind/aarch64_instruction.h"
#include "unwind/frame_rule.h"

namespace rootward::aarch64 {

class Path {
 public:
  // From an instruction whose frame is not known, for leave(). After a call only the saved registers are of
  // use.
  Path(u64 start, bool after_call);

  // From an instruction whose frame is as `rule` says, for arrive().
  Path(u64 start, const Rule& rule);

  // Also moves `address` to the next instruction; a branch is the caller's to follow.
  void execute(const Instruction& instruction);

  // The rule at the path's start, given that the function now returns to the address in register `through`.
  std::optional<Rule> leave(u8 through = lr) const;

  // The rule here.
  std::optional<Rule> arrive() const;

  u64 address = 0;

 private:
  struct Value {
    static constexpr u8 kUnknown = 32;
    static constexpr u8 kNumber = 33;

    bool is_address() const { return (base == sp || base == fp) && !loaded; }
    Value plus(i64 delta) const;
    bool operator==(const Value&) const = default;

    u8 base = kUnknown;   // A register at the start.
    bool loaded = false;  // It is what memory then held at base + offset.
    i64 offset = 0;
  };

  struct Slot {
    Value address;
    Value content;
  };

  Value of(u8 number) const { return number < registers_.size() ? registers_[number] : Value{}; }
  Value result_of(const Instruction& instruction) const;
  Value read(const Value& from) const;
  void write(const Value& to, const Value& content, i64 size);
  void forget_scratch_registers();
  std::optional<i16> slot_of(u8 number) const;

  std::array<Value, Registers::kCount> registers_;
  std::vector<Slot> slots_;
};

}  // namespace rootward::aarch64
