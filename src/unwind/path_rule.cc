#include "unwind/path_rule.h"

#include <utility>

namespace rootward {
namespace {

std::optional<Rule> inferred_rule(const Abi& abi, Rule::Kind kind, i64 cfa_offset,
                                  std::optional<i16> return_offset, std::optional<i16> fp_offset) {
  if (!return_offset || cfa_offset < abi.call_pushes || !std::in_range<i32>(cfa_offset)) return std::nullopt;
  // A return address that passes through a link register may have been signed there.
  const int flags =
      Rule::inferred | (abi.call_pushes == 0 ? Rule::signed_return : 0) | (fp_offset ? 0 : Rule::fp_lost);
  return Rule{static_cast<i32>(cfa_offset), *return_offset, fp_offset.value_or(0), kind,
              static_cast<u8>(flags)};
}

// Where the caller's value of a register is now: at this offset from the CFA, or for 0 in the register.
std::optional<i16> saved_at(const Abi& abi, const SymbolicState& state, unsigned number) {
  const SymbolicValue wanted = SymbolicValue::of(number);
  // What lies below the stack pointer is gone.
  const SymbolicValue top = state[abi.sp];
  for (const auto& [slot, content] : state.slots())
    if (content == wanted && slot.symbol == abi.sp && slot.offset < 0 && std::in_range<i16>(slot.offset) &&
        (top.symbol != abi.sp || slot.offset >= top.offset))
      return static_cast<i16>(slot.offset);
  return state[number] == wanted ? std::optional<i16>(0) : std::nullopt;
}

}  // namespace

SymbolicState state_in_unknown_frame(const Abi& abi, bool after_call) {
  const bool has_link = abi.call_pushes == 0 && !after_call;
  return SymbolicState(1U << abi.sp | 1U << abi.fp | (has_link ? 1U << abi.return_address : 0));
}

std::optional<Rule> rule_at_start(const Abi& abi, const SymbolicState& state, SymbolicValue return_address) {
  const SymbolicValue cfa = state[abi.sp].plus(abi.call_pushes);
  if (!cfa.counts_from(abi.sp) && !cfa.counts_from(abi.fp)) return std::nullopt;
  const auto offset_of = [&](SymbolicValue value, unsigned number) -> std::optional<i16> {
    if (value == SymbolicValue::of(number)) return 0;
    const i64 offset = i64{value.offset} - cfa.offset;
    if (!value.loaded || value.symbol != cfa.symbol || offset >= 0 || !std::in_range<i16>(offset))
      return std::nullopt;
    return static_cast<i16>(offset);
  };
  return inferred_rule(abi, cfa.symbol == abi.sp ? Rule::from_sp : Rule::from_fp, cfa.offset,
                       offset_of(return_address, abi.return_address), offset_of(state[abi.fp], abi.fp));
}

SymbolicState state_in_frame(const Abi& abi, const Rule& rule) {
  SymbolicState state;
  for (const auto& [number, offset] :
       {std::pair{abi.fp, rule.fp_offset}, {abi.return_address, rule.return_offset}}) {
    if (offset == 0)
      state.set(number, SymbolicValue::of(number));
    else
      state.write(SymbolicValue::of(abi.sp, offset), SymbolicValue::of(number), 8);
  }
  state.set(rule.kind == Rule::from_sp ? abi.sp : abi.fp,
            SymbolicValue::of(abi.sp).plus(-i64{rule.cfa_offset}));
  return state;
}

bool has_frame_record(const Abi& abi, const SymbolicState& state) {
  return state[abi.fp].counts_from(abi.sp) && saved_at(abi, state, abi.fp) == state[abi.fp].offset;
}

std::optional<Rule> rule_at_end(const Abi& abi, const SymbolicState& state, Rule::Kind kind) {
  const SymbolicValue base = state[kind == Rule::from_sp ? abi.sp : abi.fp];
  if (!base.counts_from(abi.sp)) return std::nullopt;
  return inferred_rule(abi, kind, -i64{base.offset}, saved_at(abi, state, abi.return_address),
                       saved_at(abi, state, abi.fp));
}

}  // namespace rootward
