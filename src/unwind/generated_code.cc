#include "unwind/generated_code.h"

#include "isa/aarch64/decoder.h"
#include "isa/abi.h"
#include "isa/x86_64/decoder.h"

namespace rootward {

std::optional<Rule> rule_outside_frame(Arch arch, Bytes code) {
  constexpr i64 kLargestStackChange = 1 << 20;
  const bool has_link_register = arch == Arch::aarch64;
  const Abi abi = abi_of(arch);
  i64 sp_change = 0;
  while (!code.empty() && std::abs(sp_change) < kLargestStackChange) {
    const Instruction next = has_link_register ? aarch64::decode(code) : x86_64::decode(code);
    const bool adds_to_sp = next.kind == Instruction::add && next.base == abi.sp;
    const bool sets_up_frame =
        adds_to_sp && next.first == abi.fp && (has_link_register || next.immediate == 0);
    if (sets_up_frame || next.flow == Flow::ret) {
      if (has_link_register) return Rule{0, 0, 0, Rule::from_sp, Rule::inferred | Rule::signed_return};
      // By the time that a frame is set up, the caller's frame pointer has been pushed.
      const i64 cfa = sp_change + (sets_up_frame ? 16 : 8);
      if (cfa < 8) return std::nullopt;
      return Rule{static_cast<i32>(cfa), -8, 0, Rule::from_sp, Rule::inferred};
    }
    const bool goes_on = (next.flow == Flow::none || next.flow == Flow::conditional) && !next.ends_path();
    const bool loads_link_register =
        has_link_register && next.kind != Instruction::hint && next.writes(abi.return_address);
    if (!goes_on || next.writes(abi.fp) || loads_link_register) return std::nullopt;
    if (next.updated == abi.sp)
      sp_change += next.writeback;
    else if (adds_to_sp && next.first == abi.sp)
      sp_change += next.immediate;
    else if (next.writes(abi.sp))
      return std::nullopt;
    code = code.subspan(next.length);
  }
  return std::nullopt;
}

}  // namespace rootward
