#include "unwind/cfi_program.h"

#include <dwarf.h>

#include "base/limits.h"

namespace rootward {
namespace {

constexpr std::size_t kMostRememberedRows = 256;
constexpr std::size_t kUsualSavedRegisters = 8;

// A row while it is built: indexed by register, since most instructions set one.
struct WorkingRow {
  u64 cfa_register = Registers::kCount;
  i64 cfa_offset = 0;
  Bytes cfa_expression;
  std::array<RegisterRule, Registers::kCount> registers{};
  bool return_is_signed = false;
};

class CfiMachine {
 public:
  CfiMachine(const Fde& fde, u64 address) : fde_(fde), address_(address), location_(fde.start) {}

  std::optional<FrameRule> run() {
    if (!execute_all(fde_.initial_instructions)) return std::nullopt;
    initial_ = row_;
    if (!execute_all(fde_.instructions.bytes)) return std::nullopt;
    if (row_.cfa_expression.empty() && row_.cfa_register >= Registers::kCount) return std::nullopt;
    FrameRule rule{row_.cfa_register,    row_.cfa_offset,      row_.cfa_expression,  {},
                   fde_.return_register, fde_.is_signal_frame, row_.return_is_signed};
    // A walk evaluates them at each of up to a million frames.
    std::size_t expression_bytes = row_.cfa_expression.size();
    rule.registers.reserve(kUsualSavedRegisters);
    for (const RegisterRule& each : row_.registers) {
      if (each.kind != RegisterRule::same) rule.registers.push_back(each);
      expression_bytes += each.expression.size();
    }
    if (expression_bytes > limits::kLargestExpressions) return std::nullopt;
    return rule;
  }

 private:
  bool execute_all(Bytes instructions) {
    in_ = ByteReader(instructions);
    while (!in_.at_end() && location_ <= address_) execute(in_.read<u8>());
    return in_.ok();
  }

  i64 scaled(u64 factor) const { return static_cast<i64>(factor * static_cast<u64>(fde_.data_alignment)); }
  void advance(u64 delta) { location_ += delta * fde_.code_alignment; }
  Bytes block() { return in_.take(in_.uleb()); }

  // Vector and other registers that no rule depends on are left out.
  void set(u64 number, RegisterRule::Kind kind, i64 operand = 0, Bytes expression = {}) {
    if (number < Registers::kCount)
      row_.registers[number] = {kind, static_cast<u8>(number), operand, expression};
  }

  void restore(u64 number) {
    if (number < Registers::kCount) row_.registers[number] = initial_.registers[number];
  }

  void set_cfa(u64 number, i64 offset) {
    row_.cfa_register = number;
    row_.cfa_offset = offset;
    row_.cfa_expression = {};
  }

  void execute(u8 opcode) {
    const u8 low_bits = opcode & 0x3f;
    switch (opcode & 0xc0) {
      case DW_CFA_advance_loc: return advance(low_bits);
      case DW_CFA_offset: return set(low_bits, RegisterRule::at_offset, scaled(in_.uleb()));
      case DW_CFA_restore: return restore(low_bits);
      default: break;
    }
    switch (opcode) {
      case DW_CFA_nop: return;
      case DW_CFA_set_loc:
        location_ = read_encoded_pointer(in_, fde_.pointer_encoding, fde_.instructions.address);
        return;
      case DW_CFA_advance_loc1: return advance(in_.read<u8>());
      case DW_CFA_advance_loc2: return advance(in_.read<u16>());
      case DW_CFA_advance_loc4: return advance(in_.read<u32>());
      case DW_CFA_def_cfa_offset: row_.cfa_offset = static_cast<i64>(in_.uleb()); return;
      case DW_CFA_def_cfa_offset_sf: row_.cfa_offset = scaled(in_.sleb()); return;
      case DW_CFA_def_cfa_expression: row_.cfa_expression = block(); return;
      case DW_CFA_GNU_args_size: in_.uleb(); return;
      case DW_CFA_AARCH64_negate_ra_state: row_.return_is_signed = !row_.return_is_signed; return;
      case DW_CFA_remember_state:
        if (remembered_.size() == kMostRememberedRows) return in_.fail();
        return remembered_.push_back(row_);
      case DW_CFA_restore_state:
        if (remembered_.empty()) return in_.fail();
        row_ = remembered_.back();
        return remembered_.pop_back();
      default: return execute_for_register(opcode, in_.uleb());
    }
  }

  void execute_for_register(u8 opcode, u64 number) {
    switch (opcode) {
      case DW_CFA_def_cfa: return set_cfa(number, static_cast<i64>(in_.uleb()));
      case DW_CFA_def_cfa_sf: return set_cfa(number, scaled(in_.sleb()));
      case DW_CFA_def_cfa_register: return set_cfa(number, row_.cfa_offset);
      case DW_CFA_undefined: return set(number, RegisterRule::undefined);
      case DW_CFA_same_value: return set(number, RegisterRule::same);
      case DW_CFA_restore_extended: return restore(number);
      case DW_CFA_register: return set(number, RegisterRule::in_register, static_cast<i64>(in_.uleb()));
      case DW_CFA_offset_extended: return set(number, RegisterRule::at_offset, scaled(in_.uleb()));
      case DW_CFA_offset_extended_sf: return set(number, RegisterRule::at_offset, scaled(in_.sleb()));
      case DW_CFA_GNU_negative_offset_extended:
        return set(number, RegisterRule::at_offset, scaled(0 - in_.uleb()));
      case DW_CFA_val_offset: return set(number, RegisterRule::is_offset, scaled(in_.uleb()));
      case DW_CFA_val_offset_sf: return set(number, RegisterRule::is_offset, scaled(in_.sleb()));
      case DW_CFA_expression: return set(number, RegisterRule::at_expression, 0, block());
      case DW_CFA_val_expression: return set(number, RegisterRule::is_expression, 0, block());
      default: return in_.fail();
    }
  }

  const Fde& fde_;
  const u64 address_;
  u64 location_;
  ByteReader in_;
  WorkingRow row_;
  WorkingRow initial_;
  std::vector<WorkingRow> remembered_;
};

}  // namespace

std::optional<FrameRule> cfi_row(const Fde& fde, u64 address) { return CfiMachine(fde, address).run(); }

}  // namespace rootward
