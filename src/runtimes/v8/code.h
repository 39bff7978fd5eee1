// The code that a JavaScript frame runs: a function's bytecode, or what a compiler made of it.
#pragma once

#include "runtimes/v8/call_sites.h"
#include "runtimes/v8/functions.h"
#include "runtimes/v8/positions.h"

namespace rootward::v8 {

// A copy of all that is needed to name its frames, since the original may be freed.
struct Code {
  enum Kind : u8 { bytecode, baseline, optimised, regular_expression, webassembly, stub };

  struct InlinedCall {
    SourcePosition call;
    u32 function = 0;  // An index in `functions`.
  };

  // A function and a place in its script, which is negative if unknown.
  struct Activation {
    const ScriptFunction* function = nullptr;
    i32 position = -1;
  };

  // Outermost first. `offset` counts from the first bytecode or instruction. Empty if the tables are damaged.
  std::vector<Activation> activations_at(const Layout& layout, i64 offset, bool is_return) const;

  bool is_same_as(const Code& other) const;
  u64 bytes() const;

  Kind kind = stub;
  u64 start = 0;  // For bytecode, the tagged pointer that frames hold.
  u64 size = 0;
  std::vector<ScriptFunction>
      functions{};  // Its own, then those inlined into it. None if it is no JavaScript.
  std::string positions{};
  std::string bytecodes{};  // Of baseline code.
  std::vector<InlinedCall> inlined_calls{};
  CallSites call_sites{};
  std::string label{};  // The name of code that is no JavaScript; empty if unknown.
  std::string url{};    // Of a WebAssembly module.
};

// The object that describes the instructions at some address.
struct CodeObject {
  Object object;
  u64 start = 0;
  u64 size = 0;
};

// Searches back from `address` for the start of its code.
std::optional<CodeObject> find_code_object(Heap& heap, u64 address);

Code::Kind kind_of(const Layout& layout, const CodeObject& found);

// The bytecode from which baseline code was made.
Object bytecode_of_baseline(Heap& heap, const CodeObject& found);

// The SharedFunctionInfo from which optimised code was made.
Tagged owner_of_optimised(Heap& heap, const CodeObject& found);

// The pattern of a compiled regular expression, if `argument` is the one that it was compiled for.
std::optional<std::string> pattern_of(Heap& heap, const CodeObject& found, Tagged argument);

// Adds the tables and the inlined functions. False if they cannot be read.
bool read_code_tables(Heap& heap, Functions& functions, const CodeObject& found, Code& code);

}  // namespace rootward::v8
