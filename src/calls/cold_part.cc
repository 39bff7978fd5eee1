#include "calls/cold_part.h"

namespace rootward::calls {

std::string_view owner_of_cold_part(std::string_view symbol) {
  const std::size_t cold = symbol.rfind(".cold");
  if (cold == symbol.npos || symbol.find_first_not_of(".0123456789", cold + 5) != symbol.npos) return {};
  return symbol.substr(0, cold);
}

}  // namespace rootward::calls
