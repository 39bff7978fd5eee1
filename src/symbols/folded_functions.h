// Functions with the same code may have been folded into one, by the compiler or the linker. An address then
// no longer tells which of them was called.
#pragma once

#include "symbols/source_names.h"

namespace rootward {

// The names of the different functions that have the code of `symbol`, sorted. Empty unless there are
// several: aliases, such as malloc and __libc_malloc or the variants of a constructor, are one function.
std::vector<std::string> folded_functions(const Binary& binary, SourceNames& names, const ElfSymbol& symbol);

// "first [folded with second and 3 more]". It begins with `preferred` if that is among `functions`.
std::string folded_name(std::vector<std::string> functions, const std::string& preferred);

}  // namespace rootward
