// The runtime's functions in assembly, through which OCaml code calls C, switches fibers and raises
// exceptions.
#pragma once

#include <optional>

#include "binary/symbol_table.h"
#include "runtimes/ocaml/plan.h"

namespace rootward::ocaml {

enum class Glue : u8 {
  none,
  collects,     // caml_call_gc
  grows,        // caml_call_realloc_stack
  calls_c,      // Its unwind table leads from the C stack to the fiber, as do those of the two above.
  calls_ocaml,  // From the fiber to the C stack.
  runs_fiber,   // From a fiber's outermost frame to its parent.
  switches,     // It moves the stack pointer in ways that its table does not describe.
};

// Addresses are as linked.
class GlueCode {
 public:
  GlueCode(const ElfFile& elf, const SymbolTable& symbols);

  Glue at(u64 address) const;
  const ElfFile& elf() const { return elf_; }

  // From OCaml 5 on.
  bool has_fibers() const { return has_fibers_; }

  // Nothing without fibers, or if the code has a shape that we do not know.
  const std::optional<ocaml_plan>& plan() const { return plan_; }

 private:
  struct Function {
    u64 address = 0;
    u64 size = 0;
    Glue kind = Glue::none;
  };

  const ElfFile& elf_;
  const bool has_fibers_;
  std::vector<Function> functions_;
  std::optional<ocaml_plan> plan_;
};

}  // namespace rootward::ocaml
