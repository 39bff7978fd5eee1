// OCaml's functions have unwind tables, and so has most of the glue that leads from one stack to another.
// This steps over that glue, and over the few instructions at which the compiler's tables are wrong.
#pragma once

#include "runtimes/ocaml/glue.h"
#include "runtimes/runtime.h"

namespace rootward::ocaml {

// `glue` must outlive the result.
std::unique_ptr<Runtime> make_walker(const GlueCode& glue, u64 bias, Host& host);

}  // namespace rootward::ocaml
