#include "calls/flow.h"

namespace rootward::calls {

Flow flow_of(const x86_64::Instruction& instruction) {
  switch (instruction.mnemonic) {
    // Zydis counts these as branches, but only an abort leaves a transaction sideways.
    case ZYDIS_MNEMONIC_XBEGIN:
    case ZYDIS_MNEMONIC_XEND:
    case ZYDIS_MNEMONIC_XABORT: return Flow::none;
    case ZYDIS_MNEMONIC_SYSCALL:
    case ZYDIS_MNEMONIC_SYSENTER:
    case ZYDIS_MNEMONIC_INT:
    case ZYDIS_MNEMONIC_INT1:
    case ZYDIS_MNEMONIC_INT3: return Flow::system_call;
    default: break;
  }
  const bool is_direct = instruction.operands[0].type == ZYDIS_OPERAND_TYPE_IMMEDIATE;
  const bool is_near = instruction.meta.branch_type == ZYDIS_BRANCH_TYPE_NEAR;
  switch (instruction.meta.category) {
    case ZYDIS_CATEGORY_CALL:
      return is_direct ? Flow::call : is_near ? Flow::indirect_call : Flow::indirect_jump;
    case ZYDIS_CATEGORY_UNCOND_BR: return is_direct ? Flow::jump : Flow::indirect_jump;
    case ZYDIS_CATEGORY_COND_BR: return Flow::conditional;
    case ZYDIS_CATEGORY_RET: return is_near ? Flow::ret : Flow::indirect_jump;
    default: return Flow::none;
  }
}

std::string_view owner_of_cold_part(std::string_view symbol) {
  const std::size_t cold = symbol.rfind(".cold");
  if (cold == symbol.npos || symbol.find_first_not_of(".0123456789", cold + 5) != symbol.npos) return {};
  return symbol.substr(0, cold);
}

}  // namespace rootward::calls
