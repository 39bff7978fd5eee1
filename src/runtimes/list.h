// The runtimes that a recording knows.
#pragma once

#include "runtimes/runtime.h"

namespace rootward {

using RuntimeList = std::vector<const RuntimeType*>;

RuntimeList built_in_runtimes();

// A file may hold several runtimes.
std::vector<std::unique_ptr<RuntimeImage>> recognise_runtimes(const RuntimeList& runtimes,
                                                              const Binary& binary);

FindFunctionTable function_table_finder(RuntimeList runtimes);

// By the built-in runtimes; those of C if none has its own for the file.
CallingRules calling_rules_of(const ElfFile& elf);

// A frame with one function. A name that no runtime can take apart is only demangled.
FrameDescription parse_jit_name(const RuntimeList& runtimes, std::string_view name);

}  // namespace rootward
