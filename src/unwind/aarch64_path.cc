#include "unwind/aarch64_path.h"

#include <utility>

namespace rootward::aarch64 {
namespace {

constexpr u8 kFirstSavedRegister = 19;
constexpr u8 kInferredFlags = Rule::inferred | Rule::signed_return;

}  // namespace

Path::Value Path::Value::plus(i64 delta) const {
  if (delta == 0) return *this;
  i64 sum = 0;
  const bool is_known = (is_address() || base == kNumber) && !__builtin_add_overflow(offset, delta, &sum);
  return is_known && std::in_range<i32>(sum) ? Value{base, false, sum} : Value{};
}

Path::Path(u64 start, bool after_call) : address(start) {
  for (const u8 number : {fp, lr, sp}) registers_[number] = {number};
  if (after_call) forget_scratch_registers();
}

// Here the values are in terms of the registers at the function's entry, where sp is the CFA.
Path::Path(u64 start, const Rule& rule) : address(start) {
  for (const auto& [number, offset] : {std::pair<u8, i16>{fp, rule.fp_offset}, {lr, rule.return_offset}}) {
    if (offset == 0)
      registers_[number] = {number};
    else
      slots_.push_back({{sp, false, offset}, {number}});
  }
  registers_[rule.kind == Rule::from_sp ? sp : fp] = {sp, false, -i64{rule.cfa_offset}};
}

void Path::forget_scratch_registers() {
  std::fill_n(registers_.begin(), kFirstSavedRegister, Value{});
  registers_[lr] = {};
}

Path::Value Path::read(const Value& from) const {
  if (!from.is_address()) return {};
  for (const Slot& slot : slots_)
    if (slot.address == from) return slot.content;
  return {from.base, true, from.offset};
}

void Path::write(const Value& to, const Value& content, i64 size) {
  if (!to.is_address()) return;
  for (Slot& slot : slots_)
    if (slot.address.base == to.base && slot.address.offset > to.offset - 8 &&
        slot.address.offset < to.offset + size)
      slot.content = {};
  std::erase_if(slots_, [&](const Slot& slot) { return slot.address == to; });
  slots_.push_back({to, content});
}

Path::Value Path::result_of(const Instruction& instruction) const {
  const Value base = of(instruction.base);
  const Value addend = of(instruction.second);
  switch (instruction.kind) {
    case Instruction::add: return base.plus(instruction.immediate);
    case Instruction::constant: return Value{Value::kNumber}.plus(instruction.immediate);
    case Instruction::load: return read(base.plus(instruction.immediate));
    case Instruction::add_register:
      return addend.base == Value::kNumber ? base.plus(addend.offset * instruction.immediate) : Value{};
    default: return {};
  }
}

void Path::execute(const Instruction& instruction) {
  address += kInstructionSize;
  if (instruction.is_call()) return forget_scratch_registers();
  const Value base = of(instruction.base);
  const Value place = base.plus(instruction.immediate);
  const Value result = result_of(instruction);
  if (instruction.kind == Instruction::store) {
    write(place, of(instruction.first), instruction.size);
    if (instruction.is_pair) write(place.plus(instruction.size), of(instruction.second), instruction.size);
  }
  for (u8 number = 0; number < static_cast<u8>(registers_.size()); ++number) {
    if (!instruction.writes(number)) continue;
    if (instruction.writeback != 0 && number == instruction.base)
      registers_[number] = base.plus(instruction.writeback);
    else if (number == instruction.first)
      registers_[number] = result;
    else
      registers_[number] =
          instruction.is_pair && number == instruction.second ? read(place.plus(8)) : Value{};
  }
}

std::optional<Rule> Path::leave(u8 through) const {
  const Value& cfa = registers_[sp];
  if (!cfa.is_address() || cfa.offset < 0) return std::nullopt;
  // 0 if it is still in its register, as in a Rule.
  const auto offset_of = [&](const Value& value, u8 number) -> std::optional<i16> {
    if (value == Value{number}) return 0;
    const i64 offset = value.offset - cfa.offset;
    if (!value.loaded || value.base != cfa.base || offset >= 0 || !std::in_range<i16>(offset))
      return std::nullopt;
    return static_cast<i16>(offset);
  };
  const std::optional<i16> return_offset = offset_of(of(through), lr);
  const std::optional<i16> fp_offset = offset_of(registers_[fp], fp);
  if (!return_offset) return std::nullopt;
  return Rule{static_cast<i32>(cfa.offset), *return_offset, fp_offset.value_or(0),
              cfa.base == sp ? Rule::from_sp : Rule::from_fp,
              static_cast<u8>(kInferredFlags | (fp_offset ? 0 : Rule::fp_lost))};
}

// Where the value that a register had at the function's entry is now. What lies below the stack pointer is
// gone.
std::optional<i16> Path::slot_of(u8 number) const {
  const Value& top = registers_[sp];
  for (const auto& [place, content] : slots_)
    if (content == Value{number} && place.base == sp && place.offset < 0 &&
        std::in_range<i16>(place.offset) && (top.base != sp || place.offset >= top.offset))
      return static_cast<i16>(place.offset);
  return registers_[number] == Value{number} ? std::optional<i16>(0) : std::nullopt;
}

std::optional<Rule> Path::arrive() const {
  const auto is_in_frame = [](const Value& value) {
    return value.base == sp && !value.loaded && value.offset <= 0;
  };
  const std::optional<i16> return_offset = slot_of(lr);
  const std::optional<i16> fp_offset = slot_of(fp);
  // Another path to here may have taken more stack, with alloca, which leaves the frame pointer alone.
  const bool has_record = is_in_frame(registers_[fp]) && fp_offset == registers_[fp].offset;
  const Value& base = registers_[has_record ? fp : sp];
  if (!is_in_frame(base) || !return_offset || !std::in_range<i32>(-base.offset)) return std::nullopt;
  return Rule{static_cast<i32>(-base.offset), *return_offset, fp_offset.value_or(0),
              has_record ? Rule::from_fp : Rule::from_sp,
              static_cast<u8>(kInferredFlags | (fp_offset ? 0 : Rule::fp_lost))};
}

}  // namespace rootward::aarch64
