// Functions with the same code may have been folded into one, by the compiler or the linker. An address then
// no longer tells which of them was called.
#pragma once

#include <functional>

#include "symbols/source_names.h"

namespace rootward {

// The names of the different functions that have the code of `symbol`, sorted. Empty unless there are
// several: aliases, such as malloc and __libc_malloc or the variants of a constructor, are one function.
// Overloads have their parameters.
std::vector<std::string> folded_functions(const Binary& binary, SourceNames& names, const ElfSymbol& symbol,
                                          const std::function<bool(const ElfSymbol&)>& is_static);

// "first [folded with second and 3 more]". It begins with the function `name` if that is among `functions`.
std::string folded_name(std::vector<std::string> functions, const std::string& name,
                        const std::string& parameters);

}  // namespace rootward
