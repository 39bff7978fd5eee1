// Finds the functions that two profiles have in common, though their builds may differ.
#pragma once

#include "analysis/function_list.h"

namespace rootward {

// Pairs of an index in `before` and one in `after`. A function with no certain partner is in no pair.
// A named function may be in several pairs, if the other profile has its fragments without names.
std::vector<std::pair<u32, u32>> match_functions(const FunctionList& before, const FunctionList& after);

}  // namespace rootward
