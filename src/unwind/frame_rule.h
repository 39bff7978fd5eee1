// How to get from one frame's registers to its caller's.
#pragma once

#include <vector>

#include "isa/abi.h"
#include "unwind/memory.h"

namespace rootward {

// Where the caller's value of one register is. The CFA (canonical frame
// address) is the stack pointer's value just before the call.
struct RegisterRule {
  enum Kind : u8 {
    same,           // Still in the register.
    undefined,      // Lost. For the return address: there is no caller.
    at_offset,      // In memory at CFA + operand.
    is_offset,      // Is CFA + operand.
    in_register,    // In the register numbered operand.
    at_expression,  // In memory at the expression's value.
    is_expression,  // Is the expression's value.
  };

  Kind kind = same;
  u8 number = 0;  // Of the register.
  i64 operand = 0;
  Bytes expression{};
};

// One row of a DWARF call frame table.
struct FrameRule {
  u64 cfa_register = 0;
  i64 cfa_offset = 0;
  Bytes cfa_expression;                 // If not empty, it gives the CFA instead.
  std::vector<RegisterRule> registers;  // Those that are not `same`.
  unsigned return_register = 0;
  bool is_signal_frame = false;  // The caller was interrupted, and is not at a return address.
  bool return_is_signed = false;

  RegisterRule of(unsigned number) const;
  void set(const RegisterRule& rule);
};

// The row for an address, compiled. Nearly all rows need only the stack and
// frame pointers, and fit here whole.
struct Rule {
  enum Kind : u8 {
    from_sp,        // The CFA is sp + cfa_offset.
    from_fp,        // The CFA is fp + cfa_offset.
    general,        // Only the FrameRule can say.
    root,           // There is no caller.
    frame_pointer,  // No tables: trust the frame pointer.
    no_rule,        // No tables, and the function sets no frame pointer.
    throwing,       // On the way to an exception handler.
    no_binary,
    not_code,
  };

  enum Flag : u8 {
    inferred = 1,       // From the instructions, so the result is to be checked.
    fp_lost = 2,        // The caller's frame pointer cannot be recovered.
    root_in_child = 4,  // Just after a clone system call: the new thread has no caller.
    signed_return = 8,
    has_frame_record = 16,  // The frame pointer points at the slot of the caller's. Set on aarch64 only.
    root_if_zero = 32,      // Start-up code jumps here, so a return address of 0 is no accident.
    follows_entry = 64,     // The program's entry leads here without a call, so there may be no caller.
  };

  bool operator==(const Rule&) const = default;

  i32 cfa_offset = 0;
  i16 return_offset = 0;  // From the CFA. 0: in the link register.
  i16 fp_offset = 0;      // From the CFA. 0: unchanged.
  Kind kind = no_rule;
  u8 flags = 0;
};

Rule compile_rule(Arch arch, const FrameRule& row);

enum class Unwound : u8 { ok, unknown_register, unreadable, malformed };

// Replaces `registers`, pc included, with the caller's.
Unwound apply_rule(Arch arch, const FrameRule& row, const Memory& memory, Registers& registers);

}  // namespace rootward
