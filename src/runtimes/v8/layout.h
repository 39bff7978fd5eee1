// Where the fields of V8's objects lie in one build.
#pragma once

#include "binary/binary.h"

namespace rootward::v8 {

// These have been the same in every release. Offsets count from the object's start.
constexpr u64 kLengthOffset = 8;     // Of any array.
constexpr u64 kElementsOffset = 16;  // Of any array, and the characters of a string.
constexpr u64 kScriptName = 16;
constexpr u64 kScriptId = 64;

constexpr u32 kNoSuchType = 1 << 16;

struct Layout {
  u32 major = 0;  // V8's own version.

  struct Types {
    u32 map = 0;
    u32 bytecode = 0;
    u32 code = 0;
    u32 interpreter_data = 0;
    u32 scope_info = 0;
    u32 script = 0;
    u32 shared = 0;  // A SharedFunctionInfo: what all closures of one function have in common.
    u32 regular_expression = 0;
    u32 wasm_instance = kNoSuchType;
    u32 wasm_module = kNoSuchType;
  } types;

  u32 closure_shared = 0;
  u32 shared_name = 0;
  u32 shared_script = 0;
  u32 script_source_url = 0;
  u32 scope_variables = 0;  // The index of a ScopeInfo's first word that not all of them have.
  u32 bytecode_positions = 0;
  u32 bytecode_start = 0;

  u32 code_header_size = 0;  // Of the object that holds the instructions.
  u32 code_data = 0;         // The bytecode of baseline code, or the data for deoptimisation.
  u32 code_positions = 0;
  u32 code_flags = 0;
  u32 code_size = 0;
  u32 baseline_kind = 0;  // The optimising compilers have the kinds above it.

  // Indices in the data for deoptimisation.
  u32 deopt_literals = 0;
  u32 deopt_shared = 0;
  u32 deopt_inlinings = 0;

  std::vector<u64> wasm_markers;     // What a WebAssembly frame has in place of a context.
  std::vector<u64> wrapper_markers;  // The same for the code through which it calls JavaScript or C.

  // The rest comes from symbols that a stripped file may lack.
  std::optional<u32> collection_count;  // The offset in v8::internal::Heap.
  std::vector<u8> bytecode_sizes;       // For each of the three operand widths, one for each bytecode.
  std::vector<u8> operand_counts;       // For each opcode of a frame translation.
};

// "12.4", or "of an unknown version".
std::string version_of(const Binary& binary);

// Nothing for a build that we cannot read.
std::optional<Layout> read_layout(const Binary& binary);

}  // namespace rootward::v8
