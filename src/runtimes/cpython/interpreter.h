// What the file of an interpreter that we can read shows.
#pragma once

#include "runtimes/cpython/plan.h"
#include "runtimes/runtime.h"

namespace rootward::cpython {

constexpr std::string_view kLoopSymbol = "_PyEval_EvalFrameDefault";

struct Interpreter {
  std::optional<ElfSymbol> loop;  // A stripped program that has the interpreter linked in may not name it.
  u64 runtime = 0;                // Where _PyRuntime was linked.
  cpython_plan plan{};
  UnreadRuntime without_plan;
  std::optional<std::vector<u64>> cold_parts{};  // Found when first needed.
};

// An address in each of the parts that the compiler split off from the loop as cold.
std::vector<u64> cold_parts_of(const ElfFile& elf, const ElfSymbol& loop);

// `interpreter` must outlive the result.
std::unique_ptr<Runtime> attach_interpreter(const MappedBinary& mapped, Interpreter& interpreter, Host& host);

}  // namespace rootward::cpython
