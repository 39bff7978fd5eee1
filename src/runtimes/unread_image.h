// The image of a runtime that we recognise and cannot read. It is walked as native code, and its
// stacks are marked wherever they pass through its interpreter.
#pragma once

#include "runtimes/runtime.h"

namespace rootward {

struct InterpreterCode {
  // The functions that run the language's own functions. One of size 0 stands for the whole entry
  // of the unwind tables that holds its address.
  std::vector<ElfSymbol> functions;

  bool has_compiler = false;   // JIT code without a name is taken to be this runtime's.
  bool has_own_files = false;  // Code in a file that is not ELF is taken to be this runtime's.
};

std::unique_ptr<RuntimeImage> make_unread_image(UnreadRuntime runtime, InterpreterCode code);

}  // namespace rootward
