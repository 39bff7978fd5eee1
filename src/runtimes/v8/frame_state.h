// Whether a piece of V8's code has a frame at a given instruction.
//
// V8's code has no unwind tables. Most of it keeps a frame pointer, but not in
// prologues and epilogues, nor in the bytecode handlers, inline caches and
// call adaptors where much of the time goes. There the frame pointer is the
// caller's, and following it would silently drop that caller.
#pragma once

#include <functional>

#include "base/bytes.h"

namespace rootward::v8 {

struct FrameState {
  enum Kind : u8 {
    framed,  // The frame pointer is this code's. In the others it is the caller's, and the return address is:
    on_stack,     // At sp + where.
    in_register,  // In the register with DWARF number `where`.
    lost,         // We cannot tell where.
  };

  Kind kind = framed;
  bool certain = true;  // False if it rests on an indirect jump, which may be a switch and not a tail call.
  u32 where = 0;
};

// The code at an address: at least a whole instruction, or nothing.
using CodeReader = std::function<Bytes(u64 address)>;

enum class CodeKind : u8 {
  builtin,   // May call without a frame.
  compiled,  // From JavaScript, WebAssembly or a regular expression.
};

// Each piece of code starts at a multiple of this.
constexpr u64 kCodeAlignment = 32;

// Compiled code is asked about at each sample, and its prologues are short. A builtin's answer is kept.
constexpr int instruction_budget(CodeKind kind) { return kind == CodeKind::builtin ? 1000 : 48; }

// Follows the code forward until it builds a frame, leaves one or returns. It
// also reads back to the last multiple of kCodeAlignment.
FrameState x86_64_frame_state(const CodeReader& read, u64 address, CodeKind kind);
FrameState aarch64_frame_state(const CodeReader& read, u64 address, CodeKind kind);

}  // namespace rootward::v8
