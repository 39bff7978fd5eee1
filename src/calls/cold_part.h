// The parts that a compiler splits off a function because they rarely run.
#pragma once

#include <string_view>

namespace rootward::calls {

// "f" for "f.cold" and "f.cold.1", which hold such parts of f. Else empty.
std::string_view owner_of_cold_part(std::string_view symbol);

}  // namespace rootward::calls
